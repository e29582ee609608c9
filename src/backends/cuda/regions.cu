// Pooling over regions of interest, in which a thread computes one channel of one bin.
#include <cfloat>

#include "backends/cuda/kernels.h"
#include "backends/cuda/launch.cuh"
#include "backends/cuda/offset_calculator.h"
#include "ops/detection/roi_align.h"
#include "ops/detection/roi_pooling.h"

namespace opreg::cuda {
namespace {

// Where an element of the output lies, in either layout.
class BinLocator {
 public:
  struct Bin {
    const float* region;
    const float* image;  // Its first cell in this channel of plane 0. Null if there is no image.
    uint32_t plane;
    uint32_t row;
    uint32_t column;
  };

  explicit BinLocator(const ops::Regions& g)
      : regions_(g),
        depth_(g.out.depth),
        width_(g.out.width),
        height_(g.out.height),
        planes_(g.out.count) {}

  OPREG_DEVICE Bin operator()(uint32_t i, const Operands& t) const {
    const uint32_t bin = depth_.Quotient(i);
    const uint32_t row = width_.Quotient(bin);
    const uint32_t plane = height_.Quotient(row);
    const float* region = t.in[1].floats() + planes_.Quotient(plane) * ops::kRegionColumns;
    return {region, regions_.ImageOf<float>(t.in[0].floats() + depth_.Remainder(i), region),
            planes_.Remainder(plane), height_.Remainder(row), width_.Remainder(bin)};
  }

 private:
  ops::Regions regions_;
  Divisor depth_;
  Divisor width_;
  Divisor height_;
  Divisor planes_;
};

Kernel BuildRoiAlign(KernelSetup& setup, const ops::RoiAlignDesc& desc) {
  const BinLocator locate(desc.regions);
  return ForEachElement(setup, [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
    const ops::Planes& in = desc.regions.in;
    const ops::Planes& out = desc.regions.out;
    const BinLocator::Bin bin = locate(i, t);
    if (bin.image == nullptr) return t.out[0].Set(i, 0);
    const int64_t plane =
        desc.is_sensitive ? (bin.plane * out.height + bin.row) * out.width + bin.column : bin.plane;
    const ops::BinSamples<float> rows(desc, bin.region[2], bin.region[4], bin.row, out.height,
                                      in.height);
    const ops::BinSamples<float> columns(desc, bin.region[1], bin.region[3], bin.column, out.width,
                                         in.width);
    float total = 0;
    // A cell of weight 0 is not read, so that a NaN stays in the bins that hold it.
    rows.ForEachTap([&](int64_t row, float row_weight) {
      if (row_weight == 0) return;
      float sum = 0;
      columns.ForEachTap([&](int64_t column, float weight) {
        if (weight != 0) sum += weight * bin.image[in.At(plane, row, column)];
      });
      total += row_weight * sum;
    });
    t.out[0].Set(i, total);
  });
}

Kernel BuildRoiPool(KernelSetup& setup, const ops::RoiPoolDesc& desc) {
  const BinLocator locate(desc.regions);
  return ForEachElement(setup, [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
    const ops::Planes& in = desc.regions.in;
    const ops::Planes& out = desc.regions.out;
    const BinLocator::Bin bin = locate(i, t);
    const auto edge = [&](int k) { return bin.region[k] * desc.scale; };
    const ops::Span rows = ops::MaxBin(edge(2), edge(4), bin.row, out.height, in.height);
    const ops::Span columns = ops::MaxBin(edge(1), edge(3), bin.column, out.width, in.width);
    const bool is_empty = bin.image == nullptr || rows.size() == 0 || columns.size() == 0;
    float largest = is_empty ? 0 : -FLT_MAX;
    int64_t place = -1;
    for (int64_t row = rows.begin; row < rows.end && !is_empty; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const float x = bin.image[in.At(bin.plane, row, column)];
        if (!(x > largest)) continue;
        largest = x;
        place = row * in.width + column;
      }
    }
    t.out[0].Set(i, largest);
    t.out[1].Set(i, static_cast<float>(place));
  });
}

}  // namespace

void AddRegionKernels(Transaction& tx) {
  AddKernel(tx, BuildRoiAlign, kAllFloat32);
  AddKernel(tx, BuildRoiPool, kAllFloat32);
}

}  // namespace opreg::cuda
