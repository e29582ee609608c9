#include "cli/inputs/calibration_samples.h"

#include <algorithm>

#include "base/text.h"
#include "cli/inputs/sample_files.h"
#include "format/array_file.h"
#include "format/symbol.h"
#include "opreg/builtins.h"

namespace opreg::cli {
namespace {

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
  std::vector<Value> Assemble(ByName<SampleContents> contents) {
    for (const auto& [name, each] : contents) {
      Require(name.empty() || signature_.variables().contains(name), "the model has no input ",
              Quoted(name), "; its inputs are: ", Join(inputs_));
    }
    std::vector<Value> sample;
    for (const auto& [name, source] : AssignToInputs(std::move(contents), inputs_)) {
      if (source.image) sample.push_back(FromPicture(*source.image, name));
      if (source.array) sample.push_back(FromArray(*source.array));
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
  Value FromArray(Value array) const {
    if (resolver_.has_given_shape(array.name)) {
      const Shape& shape = resolver_.variable(array.name).shape;
      if (shape.size() == array.shape.size()) array.shape = shape;
    }
    return array;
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

CalibrationSamples ReadCalibrationSamples(
    const ModelFiles& files, const SampleOptions& options,
    FunctionRef<void(std::string_view, int64_t, int64_t)> progress) {
  const SampleList list(GroupByInput(options.samples));
  SampleAssembler assembler =
      WithContext([&] { return Str(Quoted(files.symbol), " with ", Quoted(files.params)); },
                  [&] { return SampleAssembler(files, options); });
  const int64_t count = std::min(options.limit, list.size());
  CalibrationSamples read;
  for (int64_t n = 0; n < count; ++n) {
    progress("Reading samples", n, count);
    // At even distances, since folders are often sorted by class.
    const int64_t index = n * list.size() / count;
    ByName<SampleContents> contents;
    try {
      contents = list.Read(index);
    } catch (const Error& error) {
      if (!list.is_in_folder(index)) throw;
      read.skipped.emplace_back(error.what());
      continue;
    }
    read.names.push_back(list.file(index));
    read.samples.push_back(WithContext([&] { return "sample " + Quoted(read.names.back()); },
                                       [&] { return assembler.Assemble(std::move(contents)); }));
  }
  if (read.samples.empty()) Fail("none of the samples can be read: ", read.skipped[0]);
  return read;
}

}  // namespace opreg::cli
