#include "backends/cpu/kernels/pipeline.h"

#include <algorithm>

#include "base/integers.h"

namespace opreg::cpu {

void Pipeline::Append(KernelSetup& node, RowKernel kernel, int first_input) {
  if (dtype_ != DType::kFloat32 && !kernel.reads_bytes) {
    const Shape& image = node.in(0).shape;
    const int64_t rows = kernel.down.in;
    const int64_t size = image.size(image.rank() - 2, image.rank());
    const auto convert = [size, dtype = dtype_, dequantize = ChooseByteRoutines().dequantize](
                             const KernelCall& /*call*/, const RowCall& at) {
      dequantize(at.InputRow<uint8_t>(at.row, size), dtype, 1, static_cast<float*>(at.output),
                 size);
    };
    Add({{{rows, rows}, size / 8, convert}, 0, 0, CheckedProduct({size, sizeof(float)})});
  }
  const int64_t row_bytes = node.out().bytes() / (batch_ * kernel.down.out);
  Add({std::move(kernel), first_input, node.num_inputs(), row_bytes});
  dtype_ = node.out().dtype;
  node.ReserveLaneScratch(ring_bytes_ + stage_bytes_);
}

void Pipeline::Add(Stage stage) {
  const RowKernel& kernel = stage.kernel;
  stage.ring_offset = ring_bytes_;
  if (!stages_.empty()) ring_bytes_ += Aligned(RingRows(kernel.down) * stages_.back().row_bytes);
  stage_bytes_ = std::max(stage_bytes_, kernel.scratch_bytes);
  cost_ += batch_ * kernel.down.out * kernel.cost;
  stages_.push_back(std::move(stage));
}

void Pipeline::operator()(const KernelCall& call) const {
  if (const Kernel& prepare = stages_[0].kernel.prepare) prepare(call);
  if (stages_.size() == 1 && stages_[0].kernel.down.out == 1) return ComputeInPieces(call);
  // Each part computes the rows above it that its windows reach again, so parts are few.
  constexpr int64_t kRowsPerPart = 14;
  const Stage& last = stages_.back();
  const int64_t rows = batch_ * last.kernel.down.out;
  const int64_t threads = call.lanes.count;
  const int64_t parts =
      stages_.size() == 1 ? rows : threads * std::max<int64_t>(rows / kRowsPerPart / threads, 1);
  const auto first_row = [&](int64_t part) { return parts == rows ? part : rows * part / parts; };
  call.ParallelFor(parts, cost_ / parts, [&](int64_t begin, int64_t end, std::byte* scratch) {
    Progress progress{};
    for (int64_t row = first_row(begin), stop = first_row(end); row < stop; ++row) {
      Compute(call, scratch, progress, stages_.size() - 1, row,
              call.out<std::byte>() + row * last.row_bytes);
    }
  });
}

// A sequence is a single row, which as a whole would leave other threads idle.
void Pipeline::ComputeInPieces(const KernelCall& call) const {
  constexpr int64_t kPixels = 96;
  const RowKernel& kernel = stages_[0].kernel;
  const int64_t pixel_bytes = stages_[0].row_bytes / width_;
  const int64_t pieces = CeilDiv(width_, kPixels);
  const auto run = [&](int64_t begin, int64_t end, std::byte* scratch) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = i / pieces;
      const int64_t left = i % pieces * kPixels;
      std::byte* const output = call.out<std::byte>() + (row * width_ + left) * pixel_bytes;
      kernel.compute(
          call,
          {call.in(0), batch_ * kernel.down.in, row, output, scratch, {left, left + kPixels}});
    }
  };
  call.ParallelFor(batch_ * pieces, kernel.cost / pieces, run);
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than there are stages.
void Pipeline::Compute(const KernelCall& call, std::byte* scratch, Progress& progress, size_t index,
                       int64_t row, std::byte* output) const {
  const Stage& stage = stages_[index];
  const ops::Slide& down = stage.kernel.down;
  RowCall at = {call.in(0), std::max<int64_t>(batch_ * down.in, 1), row, output,
                scratch + ring_bytes_};
  if (index > 0) {
    std::byte* const ring = scratch + stage.ring_offset;
    at.input = ring;
    at.input_rows = RingRows(down);
    const int64_t top = row / down.out * down.in;
    const int64_t start = down.Start(row % down.out);
    int64_t& next = progress[index];
    for (next = std::max(next, top + std::clamp<int64_t>(start, 0, down.in));
         next < top + std::min(start + down.reach(), down.in); ++next) {
      Compute(call, scratch, progress, index - 1, next,
              ring + next % at.input_rows * stages_[index - 1].row_bytes);
    }
  }
  KernelCall part = call;
  part.inputs = call.inputs.subspan(stage.first_input, stage.num_inputs);
  stage.kernel.compute(part, at);
}

}  // namespace opreg::cpu
