// Turns a float32 model into an int8 one, in MXNet's own format:
//
//   std::vector<opreg::Sample> samples;
//   for (const auto& image : images) samples.push_back({{"data", image, {1, 3, 224, 224}}});
//   const opreg::QuantizeReport report = opreg::QuantizeModel("resnet18", samples, "small");
//   const opreg::Model model = opreg::Model::Load("small");
#ifndef OPREG_QUANTIZE_H_
#define OPREG_QUANTIZE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opreg/tensor.h"

namespace opreg {

// The inputs of one typical request, as Model::Run takes them. They must be on the host, and are
// converted to the model's dtypes. Each picture of a batch counts as a sample.
using Sample = std::vector<TensorView>;

// It only ever grows at its end, as LoadOptions does. Thread-compatible.
struct QuantizeOptions {
  size_t struct_size = sizeof(QuantizeOptions);

  // Layers stay in float32, the most harmful first, until QuantizeReport::error is at most this.
  double tolerance = 0.1;
  // A parameter file that is not named after the symbol.
  std::filesystem::path parameters = {};
  // Is called on the caller's thread before each step of each stage. It may throw to end the work.
  std::function<void(std::string_view stage, int64_t done, int64_t total)> progress = {};
  // Nodes, or outputs of nodes, that the new model computes in place of the model's own outputs.
  std::vector<std::string> outputs = {};
  // Convolution, FullyConnected and Embedding nodes that stay in float32 in any case.
  std::vector<std::string> keep_float = {};
  // What errors call each sample, such as the name of its file. By default its number.
  std::vector<std::string> sample_names = {};
};

// A layer that stays in float32. Thread-compatible.
struct FloatLayer {
  std::string name;
  std::string reason;
};

// Thread-compatible.
struct QuantizeReport {
  struct Costs {
    int64_t file_bytes = 0;
    int64_t weight_bytes = 0;  // As the kernels hold them.
    double seconds = 0;        // Of the first sample.
  };

  std::string symbol_file;
  std::string parameter_file;
  int64_t samples = 0;
  int64_t held_out = 0;  // Those that `error` is of. If 0, it is of those that calibrated.
  int64_t int8_layers = 0;
  std::vector<FloatLayer> float_layers;  // Those where int8 hurts come first, the worst first.
  bool has_dynamic_ranges = false;       // Some layers measure their data in each request.
  Costs before;
  Costs after;
  // The RMS error of the outputs over their standard deviation. It is taken before a final softmax
  // or sigmoid, and before a detector chooses its boxes.
  double error = 0;
  // The share of the first output's rows whose top class is unchanged, if it has rows of scores.
  std::optional<double> agreement;
};

// Writes PREFIX-symbol.json and PREFIX-0000.params. `model` is a path as for Model::Load, and its
// files are never replaced. A failure throws Error, and writes nothing. Thread-safe.
OPREG_API QuantizeReport QuantizeModel(const std::filesystem::path& model,
                                       std::span<const Sample> samples,
                                       const std::filesystem::path& prefix,
                                       const QuantizeOptions& options = {});

}  // namespace opreg

#endif  // OPREG_QUANTIZE_H_
