// The names that MXNet 2.0 has added for operators that 1.x had. Where 2.0 spells an attribute in
// another way, or means something else by a name, format/upgrade.cc translates.
#include <string_view>

#include "opreg/error.h"
#include "opreg/transaction.h"

namespace opreg::ops {
namespace {

// What 1.x called _np_NAME is now _npi_NAME.
constexpr std::string_view kInternalNow[] = {
    "all",  "any",      "atleast_1d", "atleast_2d", "atleast_3d", "copy",     "cumsum",
    "diag", "diagflat", "diagonal",   "dot",        "max",        "min",      "moveaxis",
    "prod", "roll",     "squeeze",    "sum",        "trace",      "transpose"};

// _contrib_NAME is also _npx_NAME.
constexpr std::string_view kExtensionsNow[] = {"bipartite_matching",
                                               "box_decode",
                                               "box_encode",
                                               "box_iou",
                                               "box_nms",
                                               "interleaved_matmul_encdec_qk",
                                               "interleaved_matmul_encdec_valatt",
                                               "interleaved_matmul_selfatt_qk",
                                               "interleaved_matmul_selfatt_valatt",
                                               "quantized_act",
                                               "quantized_conv",
                                               "quantized_elemwise_add",
                                               "quantized_elemwise_mul",
                                               "quantized_embedding",
                                               "quantized_flatten",
                                               "quantized_fully_connected",
                                               "quantized_pooling",
                                               "requantize",
                                               "round_ste",
                                               "sign_ste"};

struct Alias {
  std::string_view name;
  std::string_view op;
};

constexpr Alias kOtherAliases[] = {
    {"_npi_advanced_indexing_multiple", "gather_nd"},
    {"_npi_all_finite", "all_finite"},
    {"_npi_amax", "_np_max"},
    {"_npi_amin", "_np_min"},
    {"_npi_amp_cast", "amp_cast"},
    {"_npi_amp_multicast", "amp_multicast"},
    {"_npi_array_split", "_split_v2"},
    {"_npi_multi_all_finite", "multi_all_finite"},
    {"_npi_repeat", "repeat"},
    {"_npi_unravel_index", "_unravel_index"},
    {"_npx_add_n", "add_n"},
    {"_npx_batch_norm_with_relu", "_contrib_BatchNormWithReLU"},
    {"_npx_broadcast_greater", "broadcast_greater"},
    {"_npx_broadcast_like", "broadcast_like"},
    {"_npx_contrib_calibrate_entropy", "_contrib_calibrate_entropy"},
    {"_npx_contrib_quantize", "_contrib_quantize"},
    {"_npx_contrib_quantize_v2", "_contrib_quantize_v2"},
    {"_npx_ctc_loss", "CTCLoss"},
    {"_npx_deformable_convolution", "_contrib_DeformableConvolution"},
    {"_npx_group_norm", "GroupNorm"},
    {"_npx_instance_norm", "InstanceNorm"},
    {"_npx_modulated_deformable_convolution", "_contrib_ModulatedDeformableConvolution"},
    {"_npx_norm", "norm"},
    {"_npx_pad", "Pad"},
    {"_npx_scalar_poisson", "_random_poisson"},
    {"_npx_sequence_last", "SequenceLast"},
    {"_npx_sequence_reverse", "SequenceReverse"},
    {"_npx_slice_channel", "SliceChannel"},
    {"_npx_slice_like", "slice_like"},
    {"_npx_softsign", "softsign"},
    {"_npx_stop_gradient", "BlockGrad"},
    {"_npx_sync_batch_norm", "_contrib_SyncBatchNorm"},
    {"_npx_tensor_poisson", "_sample_poisson"},
    {"_sg_onednn_conv", "_sg_mkldnn_conv"},
    {"_sg_onednn_fully_connected", "_sg_mkldnn_fully_connected"},
};

}  // namespace

void RegisterMxnet2(Transaction& tx) {
  for (const std::string_view name : kInternalNow) {
    tx.op(Str("_np_", name)).add_alias(Str("_npi_", name));
  }
  for (const std::string_view name : kExtensionsNow) {
    tx.op(Str("_contrib_", name)).add_alias(Str("_npx_", name));
  }
  for (const Alias& alias : kOtherAliases) tx.op(alias.op).add_alias(alias.name);
}

}  // namespace opreg::ops
