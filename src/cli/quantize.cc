#include "cli/quantize.h"

#include <algorithm>

#include "base/text.h"
#include "cli/display.h"
#include "cli/inputs/sample_files.h"

namespace opreg::cli {
namespace {

// A paragraph for each reason.
std::string ListFloatLayers(std::vector<FloatLayer> layers) {
  std::string text;
  while (!layers.empty()) {
    const std::string reason = layers[0].reason;
    Names names;
    std::erase_if(layers, [&](const FloatLayer& layer) {
      if (layer.reason == reason) names.push_back(layer.name);
      return layer.reason == reason;
    });
    text += Str("\nLeft in float32, because ", reason, ":\n", Wrapped(Join(names), "  "));
  }
  return text;
}

}  // namespace

Quantization Quantize(const QuantizeCommand& command) {
  const Progress progress;
  const auto show = [&](std::string_view stage, int64_t done, int64_t total) {
    constexpr int64_t kWidth = 30;
    const int64_t filled = kWidth * done / total;
    progress.Show(Str("[", std::string(filled, '#'), std::string(kWidth - filled, ' '), "] ", stage,
                      ", ", done, " of ", total));
  };
  const ModelFiles files = FindModelBefore(command.model.name, command.samples);
  const CalibrationSamples read = ReadCalibrationSamples(files, command, show);
  std::vector<Sample> samples;
  for (const std::vector<Value>& arrays : read.samples) {
    Sample& sample = samples.emplace_back();
    for (const Value& array : arrays) {
      sample.emplace_back(array.name, array.constant->bytes.data(), array.shape, array.dtype);
    }
  }
  return {files, read.skipped,
          QuantizeModel(files.symbol, samples, command.prefix,
                        {.tolerance = command.tolerance,
                         .parameters = files.params,
                         .progress = show,
                         .outputs = command.model.outputs,
                         .keep_float = command.keep_float,
                         .sample_names = read.names})};
}

std::string ToText(const Quantization& quantization) {
  const QuantizeReport& report = quantization.report;
  const auto percent = [](double share) { return Fixed(100 * share, 1) + "%"; };
  Rows head = {{"Model", Str(quantization.files.symbol, ", ", quantization.files.params)},
               {"Written", Str(report.symbol_file, ", ", report.parameter_file)},
               {"Samples", Grouped(report.samples)},
               {"Layers", Str(report.int8_layers, " in int8, ", report.float_layers.size(),
                              " left in float32")},
               {"Error", Str(percent(report.error), ", on ",
                             report.held_out > 0 ? Counted(report.held_out, "held-out sample")
                                                 : "the samples that calibrated")}};
  if (report.agreement) {
    head.push_back({"Agreement", percent(*report.agreement) + " of top classes, on all samples"});
  }
  for (const std::string& why : quantization.skipped) head.push_back({"Skipped", why});
  const auto costs = [](const char* name, const QuantizeReport::Costs& of) -> Names {
    return {name, Scaled(static_cast<double>(of.file_bytes), "B"),
            Scaled(static_cast<double>(of.weight_bytes), "B"), Rounded(1000 * of.seconds) + " ms"};
  };
  std::string text = Table(head) + "\n" +
                     Table({{"", "Files", "Packed weights", "Latency"},
                            costs("float32", report.before),
                            costs("int8", report.after)},
                           "", "lrrr");
  text += ListFloatLayers(report.float_layers);
  if (!report.has_dynamic_ranges) return text;
  return text +
         "\nRanges come from each request. In MXNet, set MXNET_MKLDNN_QFC_DYNAMIC_PARAMS=1.\n";
}

}  // namespace opreg::cli
