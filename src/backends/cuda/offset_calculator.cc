#include "backends/cuda/offset_calculator.h"

#include "opreg/error.h"

namespace opreg::cuda {

OffsetCalculator::Axes OffsetCalculator::Merged(const Axes& axes) {
  Axes merged;
  for (Axis axis : axes) {
    if (axis.extent == 1) continue;
    bool continues = !merged.empty();
    for (int i = 0; continues && i < kTensors; ++i) {
      continues = merged.back().strides[i] == axis.strides[i] * axis.extent;
    }
    if (continues) {
      axis.extent *= merged.back().extent;
      merged.pop_back();
    }
    merged.push_back(axis);
  }
  if (merged.empty()) merged.push_back({1, {1, 1, 1}});
  return merged;
}

OffsetCalculator::Axes OffsetCalculator::Broadcasting(const Shape& shape,
                                                      const std::vector<Shape>& tensors) {
  Axes axes(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    axes[axis].extent = shape[axis];
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Shape& tensor = tensors[i];
      const int own = axis + tensor.rank() - shape.rank();
      if (own >= 0 && tensor[own] != 1) axes[axis].strides[i] = tensor.size(own + 1, tensor.rank());
    }
  }
  return axes;
}

OffsetCalculator::OffsetCalculator(const Axes& axes) {
  const Axes merged = Merged(axes);
  Require(std::ssize(merged) <= kMostAxes, "an offset calculator has at most ", kMostAxes, " axes");
  for (auto axis = merged.rbegin(); axis != merged.rend(); ++axis, ++rank_) {
    extents_[rank_] = Divisor(axis->extent);
    for (int i = 0; i < kTensors; ++i) strides_[rank_][i] = static_cast<int32_t>(axis->strides[i]);
  }
}

}  // namespace opreg::cuda
