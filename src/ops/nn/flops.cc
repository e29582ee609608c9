// The cost of the operators that do much more than one operation per element of their output. Each
// rule needs only shapes, so it holds for any layout, transposition or number of groups.
#include <algorithm>
#include <cmath>

#include "opreg/op_traits.h"
#include "opreg/transaction.h"

namespace opreg::ops {
namespace {

double Size(const Value& value) { return static_cast<double>(value.shape.size()); }

// The elements for each index of the first axis.
double RowSize(const Value& value) { return Size(value) / std::max<int64_t>(value.shape[0], 1); }

// Each element of the output gathers one row of the weight.
template <int kWeight>
double Gathering(const NodeView& node) {
  return 2 * Size(node.out()) * RowSize(node.in(kWeight));
}

// Each element of the input scatters one.
double Scattering(const NodeView& node) { return 2 * Size(node.in(0)) * RowSize(node.in(1)); }

// M x K times K x N, where each of M, K and N may stand for several axes: the three sizes multiply
// to the square of M K N.
double Contraction(const NodeView& node) {
  return 2 * std::round(std::sqrt(Size(node.in(0)) * Size(node.in(1)) * Size(node.out())));
}

// Each element of the left matrices meets each column of the output. Of an input that interleaves
// queries, keys and values, they are one part in three.
template <int kParts>
double ByColumns(const NodeView& node) {
  return 2 * Size(node.in(0)) / kParts * static_cast<double>(node.out().shape.back());
}

// Each element of the output is a sum along the last axis of an input.
template <int kInput>
double ByDepth(const NodeView& node) {
  return 2 * Size(node.out()) * static_cast<double>(node.in(kInput).shape.back());
}

// Each parameter is used once for each step and item.
double Recurrence(const NodeView& node) {
  return 2 * static_cast<double>(node.in(0).shape.size(0, 2)) * Size(node.in(1));
}

// At least one for each element that is read.
double Reading(const NodeView& node) { return std::max(Size(node.in(0)), Size(node.out())); }

struct Cost {
  const char* op;  // Never an alias, which another file may not have registered yet.
  double (*flops)(const NodeView&);
};

constexpr Cost kCosts[] = {
    {"Convolution", Gathering<1>},
    {"Convolution_v1", Gathering<1>},
    {"_opreg_conv", Gathering<1>},
    {"FullyConnected", Gathering<1>},
    {"_contrib_quantized_conv", Gathering<1>},
    {"_contrib_quantized_fully_connected", Gathering<1>},
    {"_sg_mkldnn_conv", Gathering<1>},
    {"_sg_mkldnn_fully_connected", Gathering<1>},
    {"_contrib_DeformableConvolution", Gathering<2>},
    {"_contrib_ModulatedDeformableConvolution", Gathering<3>},
    {"Deconvolution", Scattering},
    {"dot", Contraction},
    {"_np_dot", Contraction},
    {"_npi_tensordot", Contraction},
    {"_npi_tensordot_int_axes", Contraction},
    {"batch_dot", ByColumns<1>},
    {"_linalg_gemm", ByColumns<1>},
    {"_linalg_gemm2", ByColumns<1>},
    {"_linalg_syrk", ByColumns<1>},
    {"_contrib_interleaved_matmul_encdec_qk", ByColumns<1>},
    {"_contrib_interleaved_matmul_selfatt_qk", ByColumns<3>},
    {"_contrib_interleaved_matmul_encdec_valatt", ByDepth<1>},
    {"_contrib_interleaved_matmul_selfatt_valatt", ByDepth<1>},
    {"_npi_matmul", ByDepth<0>},
    {"RNN", Recurrence},
    {"Pooling", Reading},
    {"Pooling_v1", Reading},
    {"_contrib_AdaptiveAvgPooling2D", Reading},
    {"sum", Reading},
    {"mean", Reading},
    {"max", Reading},
    {"min", Reading},
};

}  // namespace

void RegisterFlops(Transaction& tx) {
  for (const Cost& cost : kCosts) tx.op(cost.op).set_attr(kFlops, cost.flops);
}

}  // namespace opreg::ops
