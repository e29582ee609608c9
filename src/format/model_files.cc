#include "format/model_files.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <map>

#include "base/text.h"
#include "format/file_kind.h"
#include "graph/attr_text.h"
#include "opreg/buffer.h"

namespace opreg {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSymbolSuffixes[] = {"-symbol.json", ".json"};  // The best first.
constexpr std::string_view kParamsSuffix = ".params";
constexpr std::string_view kOnnxSuffix = ".onnx";

std::string Without(const std::string& text, std::string_view suffix) {
  return text.substr(0, text.size() - suffix.size());
}

// Sorted. Archives that macOS makes have "._NAME" beside each file, with its attributes.
std::vector<std::string> ListNames(const fs::path& folder, std::string_view suffix) {
  std::vector<std::string> names;
  std::error_code unreadable;  // The same as empty.
  for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder, unreadable)) {
    std::string name = entry.path().filename();
    if (name.ends_with(suffix) && !name.starts_with("._")) names.push_back(std::move(name));
  }
  std::sort(names.begin(), names.end());
  return names;
}

struct Checkpoint {
  std::string prefix;
  std::optional<int64_t> epoch;
};

// From PREFIX-EPOCH.params or PREFIX.params.
Checkpoint ParseCheckpoint(const std::string& path) {
  const std::string stem = Without(path, kParamsSuffix);
  const size_t dash = stem.find_last_not_of("0123456789");
  if (dash == std::string::npos || stem[dash] != '-') return {stem, std::nullopt};
  const std::optional<int64_t> epoch = ParseInteger(std::string_view(stem).substr(dash + 1));
  return {epoch ? stem.substr(0, dash) : stem, epoch};
}

std::optional<std::string> SymbolOf(const std::string& prefix) {
  for (const std::string_view suffix : kSymbolSuffixes) {
    if (Exists(Str(prefix, suffix))) return Str(prefix, suffix);
  }
  return std::nullopt;
}

std::string SymbolInFolder(const fs::path& folder) {
  for (const std::string_view suffix : kSymbolSuffixes) {
    const std::vector<std::string> names = ListNames(folder, suffix);
    Require(names.size() <= 1, "the folder ", Quoted(folder.string()),
            " has several models, so name one of them: ", Join(names));
    if (!names.empty()) return folder / names[0];
  }
  const std::vector<std::string> onnx = ListNames(folder, kOnnxSuffix);
  Fail("the folder ", Quoted(folder.string()), " has no file named *-symbol.json",
       onnx.empty() ? "" : Str("; ", Quoted(onnx[0]), " is ", kOnnxModel));
}

std::string PrefixOf(const std::string& symbol) {
  for (const std::string_view suffix : kSymbolSuffixes) {
    if (symbol.ends_with(suffix)) return Without(symbol, suffix);
  }
  return symbol;
}

std::string ParamsOf(const fs::path& prefix, std::optional<int64_t> epoch) {
  std::map<int64_t, std::string> epochs;
  for (const std::string& name : ListNames(prefix.parent_path(), kParamsSuffix)) {
    const Checkpoint checkpoint = ParseCheckpoint(name);
    if (checkpoint.epoch && checkpoint.prefix == prefix.filename()) {
      epochs[*checkpoint.epoch] = prefix.parent_path() / name;
    }
  }
  if (epoch) {
    std::vector<int64_t> saved;
    saved.reserve(epochs.size());
    for (const auto& [number, path] : epochs) saved.push_back(number);
    Require(epochs.contains(*epoch), Quoted(prefix.string()), " has no epoch ", *epoch, "; it has ",
            saved.empty() ? "none" : Join(saved));
    return epochs[*epoch];
  }
  if (!epochs.empty()) return epochs.rbegin()->second;
  const std::string plain = Str(prefix.string(), kParamsSuffix);
  return Exists(plain) ? plain : "";
}

// For a file whose name does not say that it is a symbol. Otherwise the first complaint would be
// that it has no parameters.
void RequireJson(const std::string& path) {
  const std::string start = ReadStart(path);
  const std::string_view text = Trim(WithoutByteOrderMark(start));
  if (text.empty() || text.starts_with('{')) return;
  Fail(Quoted(path), ": expected a model's symbol, which is JSON, but found ",
       path.ends_with(kOnnxSuffix) ? std::string(kOnnxModel) : RecognizeFile(start));
}

[[noreturn]] void FailOn(const char* action, const std::string& path) {
  const std::string reason = std::generic_category().message(errno);
  Fail("cannot ", action, " ", Quoted(path), ": ", reason);
}

// Without this, a crash after a rename could leave an empty file under the new name.
void WriteDurably(const std::string& path, std::string_view bytes) {
  WriteFile(path, bytes);
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (file < 0) FailOn("write", path);
  const absl::Cleanup close_file = [file] { close(file); };
  if (fsync(file) != 0) FailOn("write", path);
}

}  // namespace

ModelFiles FindModel(const ModelName& name) {
  const std::string& path = name.path;
  std::error_code missing;
  ModelFiles files{.symbol = path, .params = name.params};
  if (fs::is_directory(path, missing) && (path.ends_with('/') || !SymbolOf(path))) {
    files.symbol = SymbolInFolder(path);
  } else if (path.ends_with(kParamsSuffix)) {
    Require(!name.params.ends_with(".json"),
            "the symbol and the parameters are swapped: ", Quoted(path),
            " has the parameters, and ", Quoted(name.params), " the symbol");
    Require(!name.epoch && name.params.empty(), Quoted(path),
            " is a parameter file already, so no epoch or other parameters apply");
    Require(Exists(path), "there is no file ", Quoted(path));
    const std::string prefix = ParseCheckpoint(path).prefix;
    const std::optional<std::string> whole = SymbolOf(Without(path, kParamsSuffix));
    const std::optional<std::string> symbol = whole ? whole : SymbolOf(prefix);
    if (!symbol) Fail(Quoted(path), " needs its symbol, ", Quoted(prefix + "-symbol.json"));
    return {*symbol, path};
  } else if (const std::optional<std::string> symbol = SymbolOf(path)) {
    files.symbol = *symbol;
  } else if (!Exists(path) && Exists(Str(path, kOnnxSuffix))) {
    Fail(Quoted(Str(path, kOnnxSuffix)), " is ", kOnnxModel);
  } else if (!path.ends_with(".json")) {
    RequireJson(path);
  }
  Require(Exists(files.symbol), "there is no model at ", Quoted(path),
          ": expected a folder, a file, or the PREFIX of PREFIX-symbol.json");
  if (files.params.empty()) files.params = ParamsOf(PrefixOf(files.symbol), name.epoch);
  return files;
}

ModelFiles NameNewModel(const std::string& prefix, const ModelFiles& source) {
  std::error_code missing;
  const fs::path folder = fs::path(prefix).parent_path();
  Require(fs::path(prefix).has_filename(), "expected a prefix such as 'folder/name', but found ",
          Quoted(prefix));
  Require(folder.empty() || fs::is_directory(folder, missing), "there is no folder ",
          Quoted(folder.string()));
  ModelFiles files{Str(prefix, kSymbolSuffixes[0]), Str(prefix, "-0000", kParamsSuffix)};
  for (const std::string& path : {files.symbol, files.params}) {
    for (const std::string& input : {source.symbol, source.params}) {
      Require(!fs::equivalent(path, input, missing), "writing ", Quoted(path),
              " would replace the model's own ", Quoted(input), "; choose another prefix");
    }
    Require(!Exists(path) || fs::is_regular_file(path, missing), "cannot write ", Quoted(path),
            ": it is not a plain file");
  }
  const std::string latest = ParamsOf(prefix, std::nullopt);
  Require(latest.empty() || fs::equivalent(latest, files.params, missing), Quoted(latest),
          " belongs to another model of that name; choose another prefix");
  return files;
}

void WriteModel(const ModelFiles& files, std::string_view symbol, std::string_view params) {
  const std::string suffix = Str(".", Digest::Of(files.symbol).Then(Digest::Unique()).low, ".part");
  const ModelFiles parts{files.symbol + suffix, files.params + suffix};
  const absl::Cleanup remove_parts = [&] {
    std::remove(parts.symbol.c_str());
    std::remove(parts.params.c_str());
  };
  WriteDurably(parts.params, params);
  WriteDurably(parts.symbol, symbol);
  if (std::rename(parts.params.c_str(), files.params.c_str()) != 0) FailOn("write", files.params);
  absl::Cleanup remove_params = [&] { std::remove(files.params.c_str()); };
  if (std::rename(parts.symbol.c_str(), files.symbol.c_str()) != 0) FailOn("write", files.symbol);
  std::move(remove_params).Cancel();
}

std::optional<std::string> FindBeside(const std::string& other, std::string_view name) {
  const std::string path = fs::path(other).replace_filename(name);
  return Exists(path) ? std::optional(path) : std::nullopt;
}

bool Exists(const std::string& path) {
  std::error_code unreachable;
  return fs::exists(path, unreachable);
}

std::string ReadFile(const std::string& path) {
  std::string bytes;
  std::error_code is_pipe;
  if (const uintmax_t size = fs::file_size(path, is_pipe); !is_pipe) bytes.reserve(size);
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) FailOn("read", path);
  const absl::Cleanup close = [file] { std::fclose(file); };
  std::array<char, 1 << 16> chunk;
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), file)) {
    bytes.append(chunk.data(), count);
  }
  if (std::ferror(file) != 0) FailOn("read", path);
  return bytes;
}

std::string ReadStart(const std::string& path) {
  if (std::error_code missing; !fs::is_regular_file(path, missing)) return "";
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) FailOn("read", path);
  const absl::Cleanup close = [file] { std::fclose(file); };
  std::string start(kBytesToRecognize, '\0');
  start.resize(std::fread(start.data(), 1, start.size(), file));
  return start;
}

void WriteFile(const std::string& path, std::string_view bytes) {
  std::FILE* file = std::fopen(path.c_str(), "wbe");
  if (file == nullptr) FailOn("write", path);
  const absl::Cleanup close = [file] { std::fclose(file); };
  if (std::fwrite(bytes.data(), 1, bytes.size(), file) != bytes.size() || std::fflush(file) != 0) {
    FailOn("write", path);
  }
}

}  // namespace opreg
