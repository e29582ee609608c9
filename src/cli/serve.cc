#include "cli/serve.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <functional>

#include "base/text.h"
#include "cli/installation.h"
#include "format/symbol.h"
#include "graph/attr_text.h"
#include "opreg/builtins.h"

namespace opreg::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSymbolSuffix = "-symbol.json";

bool IsVersion(const fs::path& folder) {
  return fs::is_directory(folder) &&
         std::ranges::all_of(folder.filename().native(), absl::ascii_isdigit);
}

bool HasEntry(const fs::path& folder, bool (*is_wanted)(const fs::path&)) {
  std::error_code is_no_folder;
  return std::any_of(fs::directory_iterator(folder, is_no_folder), {}, is_wanted);
}

// A folder that names no model, and that is empty or has a NAME/VERSION.
bool IsRepository(const fs::path& path) {
  const auto is_symbol = [](const fs::path& file) {
    return file.native().ends_with(kSymbolSuffix);
  };
  if (!fs::is_directory(path) || HasEntry(path, is_symbol) ||
      Exists(Str(path.native(), kSymbolSuffix))) {
    return false;
  }
  Require(!exists(path / "config.pbtxt"), Quoted(path.native()),
          " is one model of a repository; serve the folder above it");
  return fs::is_empty(path) ||
         HasEntry(path, [](const fs::path& model) { return HasEntry(model, IsVersion); });
}

// What a client can put into a URL as it is.
bool IsPlain(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.'; }

// The prefix, or the folder of a prefix that says nothing.
std::string NameModel(const fs::path& symbol) {
  std::string name(absl::StripSuffix(symbol.stem().native(), "-symbol"));
  if (name == "model" || name == "symbol") {
    const fs::path folder = fs::absolute(symbol).lexically_normal().parent_path();
    name = (IsVersion(folder) ? folder.parent_path() : folder).filename();
  }
  std::ranges::replace_if(name, std::not_fn(IsPlain), '_');
  return name;
}

Shape ParseOpenShape(const std::string& text) {
  const auto extents = ParseIntegers(Str("(", absl::StrReplaceAll(text, {{"x", ","}}), ")"));
  const auto is_extent = [](int64_t extent) { return extent > 0 || extent == kUnknownExtent; };
  Require(extents && !extents->empty() && std::ranges::all_of(*extents, is_extent),
          "--shape needs positive integers, or -1 for an extent that may vary, but has ",
          Quoted(text));
  return Shape(*extents);
}

// The inputs that the options describe. A fault of the model is reported here, and not in the midst
// of Triton's log.
ByName<TensorInfo> DeclareInputs(const ModelFiles& files, const ModelOptions& options) {
  const Snapshot registry = RegisterBuiltins().snapshot();
  const Parameters parameters =
      files.params.empty() ? Parameters() : ReadParameters(ReadFile(files.params));
  Signature signature(ReadSymbolLeniently(ReadFile(files.symbol), registry), parameters,
                      options.outputs, registry);
  signature.Withhold(true, nullptr);
  ModelOptions without_shapes = options;
  without_shapes.shapes.clear();
  const InputResolver resolver(signature, without_shapes, registry);
  ByName<TensorInfo> inputs;
  for (const auto& [name, text] : resolver.Assign(options.dtypes)) {
    inputs[name].dtype = resolver.variable(name).dtype;
  }
  for (const auto& [name, text] : resolver.Assign(options.shapes)) {
    signature.Declare({name, inputs[name].shape = ParseOpenShape(text)});
  }
  const Names missing = signature.List(Variable::kMissingWeight);
  Require(missing.empty(), "these weights are not in the parameter file: ", FirstFew(missing));
  const Graph graph = signature.Infer();
  for (const std::string& name : resolver.ListReadInputs()) {
    Require(graph.values[signature.variables().at(name).id].shape.has_rank(),
            "the files do not tell the shape of input ", Quoted(name), "; give it as --shape ",
            name, "=EXTENTS, with -1 for each extent that may vary, such as -1,128");
  }
  return inputs;
}

// In protobuf's text format.
std::string Literal(std::string_view text) {
  return Str("\"", absl::CEscape(std::string(text)), "\"");
}

std::string ToDataType(DType dtype) {  // "float32" is TYPE_FP32.
  return "TYPE_" + absl::AsciiStrToUpper(absl::StrReplaceAll(std::string(NameOf(dtype)),
                                                             {{"bfloat", "bf"}, {"float", "fp"}}));
}

std::string WriteParameter(const char* key, const std::string& value) {
  return Str("parameters { key: ", Literal(key), " value { string_value: ", Literal(value),
             " } }\n");
}

// The settings that differ from what the back end would choose.
std::string WriteSettings(const ServeOptions& options) {
  std::string text;
  for (const std::string& name : options.model.outputs) {
    text += Str("output { name: ", Literal(name), " }\n");
  }
  const Names cpu = options.instances > 0 ? Names{"cpu"} : Names();
  for (const std::string& name : options.devices.empty() ? cpu : options.devices) {
    const DeviceId device = DeviceId::Parse(name);
    text += Str("instance_group { count: ", options.instances,
                " kind: ", device.is_gpu() ? Str("KIND_GPU gpus: ", device.index()) : "KIND_CPU",
                " }\n");
  }
  if (options.threads > 0) text += WriteParameter("threads", Str(options.threads));
  if (!options.precision.empty()) text += WriteParameter("precision", options.precision);
  if (options.allow_tf32) text += WriteParameter("allow_tf32", "true");
  return text;
}

std::string WriteConfig(const ByName<TensorInfo>& inputs, const ServeOptions& options) {
  std::string text = "backend: \"opreg\"\ndynamic_batching {}\n";
  for (const auto& [name, input] : inputs) {
    text += Str("input { name: ", Literal(name));
    if (input.shape.has_rank()) text += Str(" dims: [", Join(input.shape), "]");
    if (input.dtype != DType::kUnknown) text += Str(" data_type: ", ToDataType(input.dtype));
    text += " }\n";
  }
  const int64_t mib = options.memory_limit_mib.value_or(kDefaultMemoryLimitMib);
  return text + WriteParameter("memory_limit", Str(mib << 20)) + WriteSettings(options);
}

// A new folder that a child process removes when this process has ended, as whichever program and
// in whatever way.
fs::path MakeFolderForLife() {
  std::string folder = fs::temp_directory_path() / "opreg-serve-XXXXXX";
  Require(mkdtemp(folder.data()) != nullptr, "cannot make the folder ", Quoted(folder));
  int life[2];
  const pid_t child = pipe(life) == 0 ? fork() : -1;
  if (child > 0) {
    close(life[0]);
    return folder;
  }
  if (child == 0) {
    setsid();  // Ctrl-C is not for this one.
    close(life[1]);
    char nothing = 0;
    while (read(life[0], &nothing, 1) < 0 && errno == EINTR) {
    }
  }
  std::error_code ignored;
  fs::remove_all(folder, ignored);
  if (child == 0) _exit(0);
  Fail("cannot start a process");
}

// Links to the model's files, in the folders that Triton expects.
fs::path MakeRepository(const ModelFiles& files, const std::string& name,
                        const std::string& config) {
  Require(!name.empty() && name[0] != '.' && std::ranges::all_of(name, IsPlain), Quoted(name),
          " cannot name a model; give a --name of letters, digits, '_', '-' and '.'");
  fs::path repository = MakeFolderForLife();
  const fs::path version = repository / name / "1";
  fs::create_directories(version);
  fs::create_symlink(fs::absolute(files.symbol), version / "model-symbol.json");
  if (!files.params.empty()) {
    fs::create_symlink(fs::absolute(files.params), version / "model-0000.params");
  }
  WriteFile(repository / name / "config.pbtxt", config);
  return repository;
}

fs::path FindOrMakeRepository(const ServeOptions& options) {
  const ModelOptions& model = options.model;
  if (IsRepository(model.name.path)) {
    Require(WriteSettings(options).empty() && model.shapes.empty() && model.dtypes.empty() &&
                options.name.empty() && !options.memory_limit_mib && !model.name.epoch &&
                model.name.params.empty(),
            Quoted(model.name.path),
            " is a model repository, so the settings of each model belong in its config.pbtxt");
    return fs::absolute(model.name.path);
  }
  const ModelFiles files = FindModel(model.name);
  const ByName<TensorInfo> inputs = WithContext([&] { return Quoted(files.symbol); },
                                                [&] { return DeclareInputs(files, model); });
  const std::string name = options.name.empty() ? NameModel(files.symbol) : options.name;
  return MakeRepository(files, name, WriteConfig(inputs, options));
}

}  // namespace

void Serve(const ServeOptions& options) {
  const fs::path backends = LibraryFolder() / "opreg/triton";
  Require(exists(backends / "opreg/libtriton_opreg.so"), "there is no back end in ",
          Quoted(backends.string()), "; install opreg's component 'triton'");
  Names command = {"tritonserver", "--model-repository=" + FindOrMakeRepository(options).string(),
                   "--backend-directory=" + backends.string(),
                   Str("--backend-config=opreg,default-max-batch-size=", options.max_batch_size)};
  int port = options.port;
  for (const char* service : {"http", "grpc", "metrics"}) {
    command.push_back(Str("--", service, "-address=", options.address));
    command.push_back(Str("--", service, "-port=", port++));
  }
  command.insert(command.end(), options.triton_arguments.begin(), options.triton_arguments.end());

  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  Require(errno != ENOENT,
          "there is no tritonserver on the PATH. After 'pip install --no-deps nvidia-pytriton', "
          "there is one in site-packages/pytriton/tritonserver/bin");
  Fail("cannot run tritonserver: ", std::generic_category().message(errno));
}

}  // namespace opreg::cli
