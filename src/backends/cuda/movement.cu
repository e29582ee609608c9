// Kernels that move elements of any dtype without looking at them.
#include <cstring>

#include "backends/cuda/kernels.h"
#include "backends/cuda/launch.cuh"
#include "backends/cuda/offset_calculator.h"
#include "ops/common/descriptors.h"
#include "ops/index/take.h"
#include "ops/sequence/sequences.h"
#include "ops/shape/pad.h"

namespace opreg::cuda {
namespace {

struct alignas(16) WidestWord {
  uint64_t halves[2];
};

// Calls visit(Word{}) with a type of `width` bytes.
template <typename Visitor>
OPREG_DEVICE void VisitWord(int64_t width, const Visitor& visit) {
  if (width == 4) return visit(uint32_t{});
  if (width == 16) return visit(WidestWord{});
  if (width == 2) return visit(uint16_t{});
  if (width == 8) return visit(uint64_t{});
  visit(uint8_t{});
}

OPREG_DEVICE inline void MoveWord(int64_t width, Operand from, int64_t source, Operand to,
                                  int64_t target) {
  VisitWord(width, [&](auto word) {
    using Word = decltype(word);
    static_cast<Word*>(to.data)[target] = static_cast<const Word*>(from.data)[source];
  });
}

OPREG_DEVICE inline void MoveElement(Operand from, int64_t source, Operand to, int64_t target) {
  MoveWord(WidthOf(to.dtype), from, source, to, target);
}

// A number as an element of some dtype.
class Filler {
 public:
  Filler(double value, DType dtype) {
    VisitDType(dtype, [&](auto type) {
      const auto element = ConvertElement<decltype(type)>(value);
      std::memcpy(&bits_, &element, sizeof element);
    });
  }

  OPREG_DEVICE void Write(Operand to, int64_t target) const {
    VisitWord(WidthOf(to.dtype), [&](auto word) {
      using Word = decltype(word);
      if constexpr (std::is_integral_v<Word>) {
        static_cast<Word*>(to.data)[target] = static_cast<Word>(bits_);
      }
    });
  }

 private:
  uint64_t bits_ = 0;  // Little-endian, as all hosts of CUDA are.
};

// From tensor 0 of some axes to tensor 1, in the widest words that their strides allow.
struct Move {
  // Everything is in bytes.
  static Move Of(const OffsetCalculator::Axes& all, int64_t source, int64_t target) {
    OffsetCalculator::Axes axes = OffsetCalculator::Merged(all);
    if (axes.back().strides[0] != 1 || axes.back().strides[1] != 1) axes.push_back({1, {1, 1}});
    int64_t bits = int64_t{sizeof(WidestWord)} | source | target | axes.back().extent;
    for (size_t i = 0; i + 1 < axes.size(); ++i) bits |= axes[i].strides[0] | axes[i].strides[1];
    const int64_t width = bits & -bits;
    int64_t words = axes.back().extent /= width;
    for (size_t i = 0; i + 1 < axes.size(); ++i) {
      words *= axes[i].extent;
      for (int64_t& stride : axes[i].strides) stride /= width;
    }
    return {OffsetCalculator(axes), source / width, target / width, width, words};
  }

  OPREG_DEVICE void operator()(uint32_t i, const Operands& t) const {
    const OffsetCalculator::Offsets at = offsets(i);
    MoveWord(width, t.in[0], source + at.of[0], t.out[0], target + at.of[1]);
  }

  void Queue(const KernelCall& call, size_t input, size_t output) const {
    Operands t;
    t.in[0] = Operand::Of(call.in(input), {});
    t.out[0].data = call.out(output);
    QueueElements(call, words, t, *this);
  }

  OffsetCalculator offsets;
  int64_t source;
  int64_t target;
  int64_t width;
  int64_t words;
};

Kernel BuildStrided(KernelSetup& setup, const StridedCopyDesc& desc) {
  const int64_t width = WidthOf(setup.out().dtype);
  const int rank = desc.shape.rank();
  OffsetCalculator::Axes axes(rank + 1, {width, {1, 1}});
  for (int axis = 0; axis < rank; ++axis) {
    axes[axis] = {desc.shape[axis],
                  {desc.strides[axis] * width, desc.shape.size(axis + 1, rank) * width}};
  }
  return [move = Move::Of(axes, desc.first * width, 0)](const KernelCall& call) {
    move.Queue(call, 0, 0);
  };
}

Kernel BuildConcat(KernelSetup& setup, const ConcatDesc& desc) {
  const int64_t whole = setup.out().bytes() / desc.rows;
  std::vector<Move> moves;
  int64_t start = 0;
  for (int i = 0; i < setup.num_inputs(); ++i) {
    const int64_t part = setup.in(i).bytes() / desc.rows;
    moves.push_back(Move::Of({{desc.rows, {part, whole}}, {part, {1, 1}}}, 0, start));
    start += part;
  }
  return [moves](const KernelCall& call) {
    for (size_t i = 0; i < moves.size(); ++i) moves[i].Queue(call, i, 0);
  };
}

Kernel BuildSplit(KernelSetup& setup, const SplitDesc& desc) {
  const int64_t whole = setup.in(0).bytes() / desc.rows;
  std::vector<Move> moves;
  int64_t start = desc.skipped;
  for (int i = 0; i < setup.num_outputs(); ++i) {
    const int64_t part = setup.out(i).bytes() / desc.rows;
    moves.push_back(Move::Of({{desc.rows, {whole, part}}, {part, {1, 1}}}, start, 0));
    start += part;
  }
  return [moves](const KernelCall& call) {
    for (size_t i = 0; i < moves.size(); ++i) moves[i].Queue(call, 0, i);
  };
}

Kernel BuildFill(KernelSetup& setup, const FillDesc& desc) {
  const Filler filler(desc.value, setup.out().dtype);
  return ForEachElement(
      setup, [filler] OPREG_DEVICE(uint32_t i, const Operands& t) { filler.Write(t.out[0], i); });
}

Kernel BuildSelect(KernelSetup& setup, const SelectDesc& desc) {
  const Shape& last = setup.in(setup.num_inputs() - 1).shape;
  const OffsetCalculator offsets(
      OffsetCalculator::Broadcasting(setup.out().shape, {desc.condition, setup.in(1).shape, last}));
  const Filler scalar(desc.scalar.value_or(0), setup.out().dtype);
  const bool is_inverted = desc.scalar_is_first;
  return ForEachElement(setup, [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
    const OffsetCalculator::Offsets at = offsets(i);
    const bool holds = LoadElement<Bool>(t.in[0].data, t.in[0].dtype, at.of[0]).byte != 0;
    if (holds != is_inverted) {
      MoveElement(t.in[1], at.of[1], t.out[0], i);
    } else if (t.in[2]) {
      MoveElement(t.in[2], at.of[2], t.out[0], i);
    } else {
      scalar.Write(t.out[0], i);
    }
  });
}

Kernel BuildLookup(KernelSetup& setup, const ops::LookupDesc& desc) {
  const Divisor inner(desc.around.inner);
  const Divisor count(setup.in(1 - desc.table).shape.size());
  return ForEachElement(setup, [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
    const uint32_t row = inner.Quotient(i);
    const int64_t at = desc.positions(t.in[1 - desc.table].data, count.Remainder(row));
    const int64_t first = (count.Quotient(row) * desc.around.extent + at) * desc.around.inner;
    MoveElement(t.in[desc.table], first + inner.Remainder(i), t.out[0], i);
  });
}

Kernel BuildPick(KernelSetup& setup, const ops::PickDesc& desc) {
  return ForEachElement(setup, [desc] OPREG_DEVICE(uint32_t row, const Operands& t) {
    MoveElement(t.in[0], desc.Source(t.in[1].data, row), t.out[0], row);
  });
}

Kernel BuildSequence(KernelSetup& setup, const ops::SequenceDesc& desc) {
  ops::Sequences sequences = desc.sequences;
  sequences.block /= WidthOf(setup.out().dtype);  // From bytes to elements.
  const Divisor size(sequences.block);
  const Filler filler(desc.filler, setup.out().dtype);
  const ops::SequenceDesc::Kind kind = desc.kind;
  return ForEachElement(setup, [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
    const void* lengths = t.in[1].data;
    const uint32_t block = size.Quotient(i);
    int64_t source = i;
    if (kind == ops::SequenceDesc::kLast) {
      source = sequences.StartOfLast(lengths, block) + size.Remainder(i);
    } else if (kind == ops::SequenceDesc::kReverse) {
      source = sequences.StartOfMirrored(lengths, block) + size.Remainder(i);
    } else if (!sequences.Counts(lengths, block)) {
      return filler.Write(t.out[0], i);
    }
    MoveElement(t.in[0], source, t.out[0], i);
  });
}

bool CopiesItsPadding(const NodeView& /*node*/, const ops::PadParams& pad) {
  return pad.mode != ops::PadParams::kMaximum && pad.mode != ops::PadParams::kMinimum;
}

struct PaddedAxes {
  int rank = 0;
  Divisor output[kMaxRank];
  int32_t input[kMaxRank] = {};
  int32_t before[kMaxRank] = {};
};

Kernel BuildPad(KernelSetup& setup, const ops::PadParams& pad) {
  PaddedAxes axes;
  axes.rank = setup.out().shape.rank();
  for (int axis = 0; axis < axes.rank; ++axis) {
    axes.output[axis] = Divisor(setup.out().shape[axis]);
    axes.input[axis] = static_cast<int32_t>(setup.in(0).shape[axis]);
    axes.before[axis] = static_cast<int32_t>(pad.before(axis));
  }
  const Filler filler(pad.value, setup.out().dtype);
  const ops::PadParams::Mode mode = pad.mode;
  return ForEachElement(setup, [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
    int64_t source = 0;
    int64_t stride = 1;
    uint32_t rest = i;
    for (int axis = axes.rank - 1; axis >= 0; --axis) {
      const int64_t at = int64_t{axes.output[axis].Remainder(rest)} - axes.before[axis];
      const int64_t position = ops::PaddedFrom(mode, at, axes.input[axis]);
      if (position == ops::kOutside) return filler.Write(t.out[0], i);
      source += position * stride;
      stride *= axes.input[axis];
      rest = axes.output[axis].Quotient(rest);
    }
    MoveElement(t.in[0], source, t.out[0], i);
  });
}

}  // namespace

void AddMovementKernels(Transaction& tx) {
  AddKernel(tx, BuildStrided, kAnyDTypes);
  AddKernel(tx, BuildConcat, kAnyDTypes);
  AddKernel(tx, BuildSplit, kAnyDTypes);
  AddKernel(tx, BuildFill, kAnyDTypes);
  AddKernel(tx, BuildSelect, kAnyDTypes);
  AddKernel(tx, BuildLookup, kAnyDTypes);
  AddKernel(tx, BuildPick, kAnyDTypes);
  AddKernel(tx, BuildSequence, kAnyDTypes);
  AddKernel(tx, BuildPad, kAnyDTypes, CopiesItsPadding);
}

}  // namespace opreg::cuda
