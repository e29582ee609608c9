// The two forms of a kernel: a thread for each element, or a team of threads for each line.
//
//   return ForEachElement(setup, [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
//     t.out[0].Set(i, 2 * t.in[0][i]);
//   });
#ifndef OPREG_BACKENDS_CUDA_LAUNCH_CUH_
#define OPREG_BACKENDS_CUDA_LAUNCH_CUH_

#include <algorithm>
#include <bit>

#include "backends/cuda/calls.h"
#include "backends/cuda/operands.h"
#include "base/integers.h"
#include "opreg/device.h"

#ifdef __CUDACC__
#include "backends/cuda/hardware.cuh"
#else
#include "cuda/emulated_hardware.h"
#endif

namespace opreg::cuda {

inline constexpr uint32_t kBlockThreads = 256;

template <typename Body>
void QueueBlocks(const KernelCall& call, int64_t blocks, const Body& body) {
  auto* stream = static_cast<cudaStream_t>(call.stream->native_handle());
  Check(hardware::Launch<kBlockThreads>(stream, blocks, body), "cudaLaunchKernel");
}

template <typename F>
struct EachElement {
  OPREG_DEVICE void operator()(uint32_t block, uint32_t thread) const {
    const uint32_t index = block * kBlockThreads + thread;
    if (index < count) function(index, operands);
  }
  uint32_t count;
  F function;
  Operands operands;
};

// Queues function(i, operands) for each i below `count`, which is from 1 to INT32_MAX.
template <typename F>
void QueueElements(const KernelCall& call, int64_t count, const Operands& operands,
                   const F& function) {
  QueueBlocks(call, CeilDiv(count, kBlockThreads),
              EachElement<F>{static_cast<uint32_t>(count), function, operands});
}

// A kernel that does so for each element of output 0, with the operands of its node.
template <typename F>
Kernel ForEachElement(const NodeView& node, const F& function) {
  return [function, count = node.out().shape.size(), operands = Operands(node)](
             const KernelCall& call) { QueueElements(call, count, operands.At(call), function); };
}

// How the threads of a block form teams. Neighbouring threads should read neighbouring elements,
// so they are the lanes of one team if its line is contiguous, and else belong to different teams.
struct Seating {
  Seating(int64_t line_count, int64_t line_length, bool is_contiguous)
      : lines(line_count), length(line_length) {
    constexpr uint32_t kElementsPerLane = 4;
    constexpr uint32_t kWarpThreads = 32;
    const uint32_t fewest_teams = is_contiguous ? 1 : std::min(std::bit_ceil(lines), kWarpThreads);
    lanes = std::min(std::bit_ceil(length / kElementsPerLane), kBlockThreads / fewest_teams);
    teams = kBlockThreads / lanes;
    lane_step = is_contiguous ? 1 : teams;
    team_step = is_contiguous ? lanes : 1;
  }

  uint32_t lines;
  uint32_t length;
  uint32_t lanes;      // Of a team. A power of two.
  uint32_t teams;      // Of a block.
  uint32_t lane_step;  // In threads.
  uint32_t team_step;
};

// The threads that work on one line. Every call ends with a barrier of the whole block, so all
// teams must make the same calls. For that, a team beyond the last line goes through the motions.
class Team {
 public:
  OPREG_DEVICE Team(const Seating& seating, uint32_t block, uint32_t thread)
      : lanes_(seating.lanes),
        lane_step_(seating.lane_step),
        lane_(thread / lane_step_ % lanes_),
        first_slot_(thread - lane_ * lane_step_),
        line_(block * seating.teams + first_slot_ / seating.team_step),
        length_(line_ < seating.lines ? seating.length : 0) {
    if (length_ == 0) line_ = 0;
  }

  OPREG_DEVICE uint32_t line() const { return line_; }
  OPREG_DEVICE uint32_t lane() const { return lane_; }

  // Calls visit(k) for each position of the line.
  template <typename Visitor>
  OPREG_DEVICE void ForEach(const Visitor& visit) const {
    InStep([&](uint32_t lane) {
      for (uint32_t k = lane; k < length_; k += lanes_) visit(k);
    });
  }

  template <typename Action>
  OPREG_DEVICE void Once(const Action& act) const {
    InStep([&](uint32_t lane) {
      if (lane == 0 && length_ > 0) act();
    });
  }

  // Combines term(k) over the line, in an order that the shape alone decides.
  template <typename T, typename Combine, typename Term>
  OPREG_DEVICE T Fold(T identity, const Combine& combine, const Term& term) const {
    T* slots = hardware::Shared<T, kBlockThreads>() + first_slot_;
    InStep([&](uint32_t lane) {
      T partial = identity;
      for (uint32_t k = lane; k < length_; k += lanes_) partial = combine(partial, term(k));
      slots[lane * lane_step_] = partial;
    });
    for (uint32_t half = lanes_ / 2; half > 0; half /= 2) {
      InStep([&](uint32_t lane) {
        if (lane >= half) return;
        T& own = slots[lane * lane_step_];
        own = combine(own, slots[(lane + half) * lane_step_]);
      });
    }
    T total = identity;
    InStep([&](uint32_t /*lane*/) { total = slots[0]; });
    return total;
  }

  template <typename Term>
  OPREG_DEVICE float Sum(const Term& term) const {
    return Fold(
        0.0F, [](float a, float b) { return a + b; }, term);
  }

 private:
  template <typename Step>
  OPREG_DEVICE void InStep(const Step& step) const {
    hardware::InStep(lane_, lanes_, step);
  }

  uint32_t lanes_;
  uint32_t lane_step_;
  uint32_t lane_;
  uint32_t first_slot_;
  uint32_t line_;
  uint32_t length_;
};

template <typename F>
struct EachLine {
  OPREG_DEVICE void operator()(uint32_t block, uint32_t thread) const {
    const Team team(seating, block, thread);
    if (hardware::RunsLane(team.lane())) function(team, operands);
  }
  Seating seating;
  F function;
  Operands operands;
};

// A kernel that calls function(team, operands) for each line.
template <typename F>
Kernel ForEachLine(const NodeView& node, const Seating& seating, const F& function) {
  return [seating, function, operands = Operands(node)](const KernelCall& call) {
    QueueBlocks(call, CeilDiv(seating.lines, seating.teams),
                EachLine<F>{seating, function, operands.At(call)});
  };
}

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_LAUNCH_CUH_
