#include "cli/quantize.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "cli/display.h"
#include "format/array_file.h"
#include "format/symbol.h"
#include "opreg/builtins.h"

namespace opreg::cli {
namespace {

bool IsNamedLikeSample(const std::filesystem::path& path) {
  constexpr std::string_view kExtensions[] = {".jpg", ".jpeg", ".png", ".bmp",
                                              ".npy", ".npz",  ".nd"};
  return !path.filename().string().starts_with('.') &&
         std::ranges::count(kExtensions, absl::AsciiStrToLower(path.extension().string())) > 0;
}

// Of too many, it takes some at even distances, since folders are often sorted by class.
Names ListSampleFiles(const Names& arguments, size_t limit) {
  Names files;
  for (const std::string& argument : arguments) {
    std::error_code missing;  // Reading it will tell.
    if (!std::filesystem::is_directory(argument, missing)) {
      files.push_back(argument);
      continue;
    }
    Names found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(argument)) {
      if (entry.is_regular_file() && IsNamedLikeSample(entry)) found.push_back(entry.path());
    }
    Require(!found.empty(), "the folder ", Quoted(argument),
            " has no JPEG, PNG, BMP, .npy, .npz or .nd file");
    std::ranges::sort(found);
    files.insert(files.end(), found.begin(), found.end());
  }
  Names chosen(std::min(limit, files.size()));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = files[i * files.size() / chosen.size()];
  return chosen;
}

// The input that pictures go to, with the shape in which it takes them.
Value PictureInput(const ModelFiles& files, const ModelOptions& options, ImageSize size) {
  const Snapshot registry = RegisterBuiltins().snapshot();
  const Parameters parameters = ReadParameters(ReadFile(files.params));
  Signature signature(ReadSymbol(ReadFile(files.symbol), registry), parameters, {}, registry);
  InputResolver resolver(signature, options, registry);
  const Names inputs = resolver.ListReadInputs();
  Require(inputs.size() == 1, "a picture fills one input, but the model has ", FirstFew(inputs),
          "; give each sample as an .npz or .nd file");
  Require(resolver.has_given_shape(inputs[0]) || resolver.GuessPictureShape(inputs[0], size),
          "input ", Quoted(inputs[0]),
          " accepts no usual shape of a picture; give one with --size or --shape");
  return resolver.variable(inputs[0]);
}

// Turns each file into the arrays of one request.
class SampleReader {
 public:
  SampleReader(const ModelFiles& files, const QuantizeCommand& command)
      : files_(files), command_(command) {}

  std::vector<Value> Read(const std::string& file) {
    const std::string bytes = ReadFile(file);
    const auto name = [&] { return Quoted(file); };
    if (!IsPicture(bytes)) {
      std::vector<Value> arrays = WithContext(name, [&] { return ReadArrayFile(bytes); });
      Require(std::ranges::all_of(arrays, [](const Value& a) { return a.constant != nullptr; }),
              name(), " has an array that was saved without any data");
      return arrays;
    }
    const Image image = WithContext(name, [&] { return Image(bytes); });
    if (!input_) input_ = PictureInput(files_, command_.model, image.size());
    ImageOptions options = command_.image;
    options.raw = options.raw || (input_->dtype != DType::kUnknown && !IsFloat(input_->dtype));
    const std::vector<float> pixels = image.ToTensor(input_->shape, options);
    const std::string_view elements(reinterpret_cast<const char*>(pixels.data()),
                                    pixels.size() * sizeof(float));
    return {{input_->shape, DType::kFloat32, CopyConstant(elements), input_->name}};
  }

 private:
  const ModelFiles& files_;
  const QuantizeCommand& command_;
  std::optional<Value> input_;
};

}  // namespace

Quantization Quantize(const QuantizeCommand& command) {
  const Progress progress;
  const auto show = [&](std::string_view stage, int64_t done, int64_t total) {
    constexpr int64_t kWidth = 30;
    const int64_t filled = kWidth * done / total;
    progress.Show(Str("[", std::string(filled, '#'), std::string(kWidth - filled, ' '), "] ", stage,
                      ", ", done, " of ", total));
  };
  const ModelFiles files = FindModel(command.model.name);
  Require(!files.params.empty(), "there is no parameter file beside ", Quoted(files.symbol),
          ": expected PREFIX-EPOCH.params, or give --params");
  const Names sample_files = ListSampleFiles(command.samples, command.limit);
  SampleReader reader(files, command);
  std::vector<std::vector<Value>> arrays;
  std::vector<Sample> samples;
  for (const std::string& file : sample_files) {
    show("Reading samples", std::ssize(samples), std::ssize(sample_files));
    Sample& sample = samples.emplace_back();
    for (const Value& array : arrays.emplace_back(reader.Read(file))) {
      sample.emplace_back(array.name, array.constant->bytes.data(), array.shape, array.dtype);
    }
  }
  return {files, std::ssize(samples),
          QuantizeModel(
              files.symbol, samples, command.prefix,
              {.tolerance = command.tolerance, .parameters = files.params, .progress = show})};
}

std::string ToText(const Quantization& quantization) {
  const QuantizeReport& report = quantization.report;
  const auto percent = [](double share) { return Fixed(100 * share, 1) + "%"; };
  Rows head = {{"Model", Str(quantization.files.symbol, ", ", quantization.files.params)},
               {"Written", Str(report.symbol_file, ", ", report.parameter_file)},
               {"Samples", Grouped(quantization.samples)},
               {"Layers", Str(report.int8_layers, " in int8, ", report.float_layers.size(),
                              " left in float32")},
               {"Error", percent(report.error) + " at the last layers"}};
  if (report.agreement) {
    head.push_back({"Agreement", percent(*report.agreement) + " of top classes, on the samples"});
  }
  const auto costs = [](const char* name, const QuantizeReport::Costs& of) -> Names {
    return {name, Scaled(static_cast<double>(of.file_bytes), "B"),
            Scaled(static_cast<double>(of.weight_bytes), "B"), Rounded(1000 * of.seconds) + " ms"};
  };
  std::string text = Table(head) + "\n" +
                     Table({{"", "Files", "Packed weights", "Latency"},
                            costs("float32", report.before),
                            costs("int8", report.after)},
                           "", "lrrr");
  if (report.float_layers.empty()) return text;
  return text + "\nLeft in float32, the most harmful first:\n" +
         Wrapped(Join(report.float_layers), "  ");
}

}  // namespace opreg::cli
