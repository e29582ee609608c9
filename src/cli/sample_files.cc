#include "cli/sample_files.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "format/array_file.h"
#include "format/symbol.h"
#include "opreg/builtins.h"

namespace opreg::cli {
namespace {

namespace fs = std::filesystem;

struct SampleFile {
  std::string path;
  bool is_in_folder = false;
};

// What it holds: a picture or arrays.
struct SampleContents {
  std::optional<Image> image;
  std::vector<Value> arrays;
};

bool IsNamedLikeSample(const fs::path& path) {
  constexpr std::string_view kExtensions[] = {".jpg", ".jpeg", ".png", ".bmp",
                                              ".npy", ".npz",  ".nd"};
  return !path.filename().string().starts_with('.') &&
         std::ranges::count(kExtensions, absl::AsciiStrToLower(path.extension().string())) > 0;
}

Names ListFolder(const std::string& folder) {
  Names found;
  std::error_code dangling;  // Reading it will tell.
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    const bool is_file = !entry.is_directory(dangling) && !entry.is_other(dangling);
    if (is_file && IsNamedLikeSample(entry)) found.push_back(entry.path());
  }
  Require(!found.empty(), "the folder ", Quoted(folder),
          " has no JPEG, PNG, BMP, .npy, .npz or .nd file");
  std::ranges::sort(found);
  return found;
}

// By the name of their input, which may be empty. All lists are equally long.
ByName<std::vector<SampleFile>> ListSampleFiles(const Names& arguments) {
  ByName<std::vector<SampleFile>> lists;
  for (const std::string& argument : arguments) {
    const size_t equals = Exists(argument) ? std::string::npos : argument.find('=');
    const bool is_bare = equals == std::string::npos;
    std::vector<SampleFile>& list = lists[is_bare ? "" : argument.substr(0, equals)];
    const std::string path = is_bare ? argument : argument.substr(equals + 1);
    if (std::error_code missing; !fs::is_directory(path, missing)) {
      list.push_back({path});
      continue;
    }
    for (const std::string& file : ListFolder(path)) list.push_back({file, true});
  }
  const auto called = [](const std::string& name) {
    return name.empty() ? "no name" : Quoted(name);
  };
  for (const auto& [name, list] : lists) {
    const auto& [first_name, first] = *lists.begin();
    Require(list.size() == first.size(), "each input needs as many files, but there are ",
            first.size(), " with ", called(first_name), " and ", list.size(), " with ",
            called(name));
  }
  return lists;
}

SampleContents ReadSampleFile(const std::string& path) {
  const std::string bytes = ReadFile(path);
  return WithContext([&] { return Quoted(path); },
                     [&]() -> SampleContents {
                       if (IsPicture(bytes)) return {Image(bytes), {}};
                       std::vector<Value> arrays = ReadArrayFile(bytes);
                       for (const Value& array : arrays) {
                         Require(array.constant != nullptr, "an array was saved without any data");
                       }
                       return {std::nullopt, std::move(arrays)};
                     });
}

Value FloatArray(const std::string& name, const Shape& shape, const std::vector<float>& elements) {
  const std::string_view bytes(reinterpret_cast<const char*>(elements.data()),
                               elements.size() * sizeof(float));
  return {shape, DType::kFloat32, CopyConstant(bytes), name};
}

// Gives the contents of files to the inputs of a model.
class SampleAssembler {
 public:
  SampleAssembler(const ModelFiles& files, const SampleOptions& options)
      : options_(options),
        registry_(RegisterBuiltins().snapshot()),
        parameters_(ReadParameters(ReadFile(files.params))),
        signature_(ReadSymbolLeniently(ReadFile(files.symbol), registry_), parameters_,
                   options.model.outputs, registry_),
        resolver_(signature_, options.model, registry_),
        inputs_(resolver_.ListReadInputs()) {}

  // `contents` are by the name of their input. An input that has only a shape gets zeros.
  std::vector<Value> Assemble(const ByName<SampleContents>& contents) {
    Names unnamed = inputs_;
    std::erase_if(unnamed, [&](const std::string& name) { return contents.contains(name); });
    std::vector<Value> sample;
    for (const auto& [name, each] : contents) {
      Require(name.empty() || signature_.variables().contains(name), "the model has no input ",
              Quoted(name), "; its inputs are: ", Join(inputs_));
      Add(each, name.empty() ? unnamed : Names{name}, sample);
    }
    for (const std::string& name : inputs_) {
      if (!resolver_.has_given_shape(name) || std::ranges::count(sample, name, &Value::name) > 0) {
        continue;
      }
      const Shape& shape = resolver_.variable(name).shape;
      sample.push_back(FloatArray(name, shape, std::vector<float>(shape.size())));
    }
    return sample;
  }

 private:
  void Add(const SampleContents& contents, const Names& inputs, std::vector<Value>& sample) {
    Require(!inputs.empty(), "the model has no input left for it; its inputs are: ", Join(inputs_));
    if (contents.image) return sample.push_back(FromPicture(*contents.image, inputs[0]));
    std::vector<Value> arrays = contents.arrays;
    const auto is_input = [&](const Value& a) { return std::ranges::count(inputs, a.name) > 0; };
    // The others are labels, or the like.
    if (std::ranges::any_of(arrays, is_input)) std::erase_if(arrays, std::not_fn(is_input));
    for (size_t i = 0; i < arrays.size(); ++i) {
      Value& array = arrays[i];
      if (array.name.empty()) {
        Require(i < inputs.size(), "it has ", arrays.size(), " arrays, but is to fill only ",
                FirstFew(inputs));
        array.name = inputs[i];
      }
      if (resolver_.has_given_shape(array.name)) {
        const Shape& shape = resolver_.variable(array.name).shape;
        if (shape.size() == array.shape.size()) array.shape = shape;
      }
      sample.push_back(array);
    }
  }

  Value FromPicture(const Image& image, const std::string& name) {
    Require(resolver_.has_given_shape(name) || resolver_.GuessPictureShape(name, image.size()),
            "input ", Quoted(name),
            " accepts no usual shape of a picture; give one with --size or --shape");
    const Value& input = resolver_.variable(name);
    ImageOptions options = options_.image;
    options.raw = options.raw || (input.dtype != DType::kUnknown && !IsFloat(input.dtype));
    return FloatArray(name, input.shape, image.ToTensor(input.shape, options));
  }

  const SampleOptions& options_;
  const Snapshot registry_;
  const Parameters parameters_;
  Signature signature_;
  InputResolver resolver_;
  const Names inputs_;
};

}  // namespace

SampleFiles ReadSampleFiles(const ModelFiles& files, const SampleOptions& options,
                            FunctionRef<void(std::string_view, int64_t, int64_t)> progress) {
  const ByName<std::vector<SampleFile>> lists = ListSampleFiles(options.samples);
  SampleAssembler assembler =
      WithContext([&] { return Str(Quoted(files.symbol), " with ", Quoted(files.params)); },
                  [&] { return SampleAssembler(files, options); });
  const std::vector<SampleFile>& first = lists.begin()->second;
  const int64_t count = std::min<int64_t>(options.limit, std::ssize(first));
  SampleFiles read;
  for (int64_t n = 0; n < count; ++n) {
    progress("Reading samples", n, count);
    // At even distances, since folders are often sorted by class.
    const int64_t index = n * std::ssize(first) / count;
    ByName<SampleContents> contents;
    for (const auto& [name, list] : lists) {
      try {
        contents.emplace(name, ReadSampleFile(list[index].path));
      } catch (const Error& error) {
        if (!list[index].is_in_folder) throw;
        read.skipped.emplace_back(error.what());
      }
    }
    if (contents.size() < lists.size()) continue;
    read.names.push_back(first[index].path);
    read.samples.push_back(WithContext([&] { return "sample " + Quoted(read.names.back()); },
                                       [&] { return assembler.Assemble(contents); }));
  }
  if (read.samples.empty()) Fail("none of the samples can be read: ", read.skipped[0]);
  return read;
}

}  // namespace opreg::cli
