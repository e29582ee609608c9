// The cost of the operators that do much more than one operation per element of their output. Each
// rule needs only shapes, so it holds for any layout, transposition or number of groups.
#include <algorithm>
#include <cmath>

#include "graph/cost.h"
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

// At least one for each element that is read.
double Reading(const NodeView& node) { return std::max(Size(node.in(0)), Size(node.out())); }

struct Cost {
  const char* op;  // Never an alias, which another file may not have registered yet.
  double (*flops)(const NodeView&);
};

constexpr Cost kCosts[] = {
    {"Convolution", Gathering<1>},
    {"Convolution_v1", Gathering<1>},
    {"FullyConnected", Gathering<1>},
    {"Deconvolution", Scattering},
    {"Pooling", Reading},
    {"Pooling_v1", Reading},
};

}  // namespace

void RegisterFlops(Transaction& tx) {
  for (const Cost& cost : kCosts) tx.op(cost.op).set_attr(kFlops, cost.flops);
}

}  // namespace opreg::ops
