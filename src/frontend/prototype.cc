#include "frontend/prototype.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <string_view>

#include "base/string_views.h"
#include "base/text.h"

namespace opreg::frontend {
namespace {

// Where MXNet's order is not that in which an operator declares its parameters: the leading ones.
// "-name" hides an input, and "..." makes all inputs one list.
struct Order {
  const char* ops;
  const char* words;
};
constexpr Order kOrders[] = {
    {"BatchNorm BatchNorm_v1 _contrib_BatchNormWithReLU _contrib_SyncBatchNorm",
     "eps momentum fix_gamma use_global_stats output_mean_var"},
    {"Convolution Convolution_v1",
     "kernel stride dilate pad num_filter num_group workspace no_bias cudnn_tune cudnn_off"},
    {"Crop _contrib_quantized_concat", "..."},
    {"Deconvolution",
     "kernel stride dilate pad adj target_shape num_filter num_group workspace no_bias cudnn_tune "
     "cudnn_off"},
    {"Pooling", "kernel pool_type global_pool cudnn_off"},
    {"RNN _contrib_quantized_rnn", "state_size num_layers bidirectional mode p"},
    {"SequenceMask", "use_sequence_length value"},
    {"SoftmaxOutput", "grad_scale ignore_label multi_output use_ignore"},
    {"_contrib_DeformableConvolution _contrib_ModulatedDeformableConvolution",
     "kernel stride dilate pad num_filter num_group num_deformable_group workspace no_bias"},
    {"_contrib_DeformablePSROIPooling", "spatial_scale output_dim group_size"},
    {"_contrib_MultiBoxDetection", "clip threshold background_id"},
    {"_contrib_MultiBoxTarget",
     "overlap_threshold ignore_label negative_mining_ratio negative_mining_thresh "
     "minimum_negative_samples"},
    {"_contrib_ROIAlign", "pooled_size spatial_scale sample_ratio position_sensitive aligned"},
    {"_contrib_RROIAlign", "pooled_size spatial_scale sampling_ratio"},
    {"_contrib_arange_like", "start step repeat ctx"},
    {"_linalg_gemm", "transpose_a transpose_b alpha beta"},
    {"_np_max _np_min", "axis keepdims initial"},
    {"_np_prod _np_sum _npi_mean", "axis dtype"},
    {"_npi_insert_scalar _npi_insert_slice", "-obj"},
    {"_npi_std _npi_var", "axis dtype ddof"},
    {"col2im", "output_size kernel stride dilate"},
    {"im2col", "kernel stride dilate"},
    {"log_softmax softmin", "-length"},
    {"norm", "ord axis out_dtype"},
    {"topk", "axis k ret_typ"},
};

std::vector<std::string_view> SplitWords(std::string_view text, const char* separator = " ") {
  std::vector<std::string_view> words;
  for (const absl::string_view word : absl::StrSplit(ToAbsl(text), separator)) {
    words.push_back(FromAbsl(word));
  }
  return words;
}

bool IsTensor(const Argument& argument) { return argument.type.starts_with("NDArray"); }

void Reorder(std::vector<Argument>& arguments, std::string_view words) {
  int64_t placed = std::ranges::count_if(arguments, IsTensor);
  for (const std::string_view word : SplitWords(words)) {
    if (word == "...") {
      std::erase_if(arguments, IsTensor);
      arguments.insert(arguments.begin(), {"data", "NDArray-or-Symbol[]", ""});
    } else if (word.starts_with('-')) {
      std::erase_if(arguments, [&](const Argument& input) { return input.name == word.substr(1); });
    } else if (const auto found = std::ranges::find(arguments, word, &Argument::name);
               found != arguments.end()) {
      std::rotate(arguments.begin() + placed++, found, found + 1);
    }
  }
}

// From "{b, a}, required" to "{'a', 'b'}, required", which generators of bindings parse.
void QuoteChoices(std::string& type) {
  const size_t end = type.find('}');
  if (!type.starts_with('{') || end == std::string::npos) return;
  std::vector<std::string_view> choices =
      SplitWords(std::string_view(type).substr(1, end - 1), ", ");
  std::ranges::sort(choices);
  type = Str("{'", Join(choices, "', '"), "'", type.substr(end));
}

}  // namespace

Prototype PrototypeOf(const Op* op, const Snapshot& registry) {
  if (op->name.starts_with("_opreg_")) return {};  // Only passes make these.
  std::vector<Argument> arguments = registry.Arguments(op);
  const auto named = [&](std::string_view name) {
    return std::ranges::find(arguments, name, &Argument::name);
  };
  if (const auto dtype = named("dtype"), ctx = named("ctx");
      ctx != arguments.end() && dtype + 1 == ctx && !op->name.starts_with("_sample_")) {
    std::iter_swap(dtype, ctx);
  }
  for (const Order& order : kOrders) {
    if (std::string_view(order.ops).find(op->name) == std::string_view::npos) continue;
    if (std::ranges::count(SplitWords(order.ops), op->name) > 0) Reorder(arguments, order.words);
  }
  for (Argument& argument : arguments) QuoteChoices(argument.type);
  const bool is_variadic = !arguments.empty() && arguments[0].type.ends_with("[]");
  const bool has_count_key =
      is_variadic && (named(kCountKey) != arguments.end() || op->name.ends_with("concat"));
  return {std::move(arguments), has_count_key};
}

}  // namespace opreg::frontend
