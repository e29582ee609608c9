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
  static Move Of(const OffsetCalculator::Axes& all, int64_t source) {
    OffsetCalculator::Axes axes = OffsetCalculator::Merged(all);
    if (axes.back().strides[0] != 1 || axes.back().strides[1] != 1) axes.push_back({1, {1, 1}});
    int64_t bits = int64_t{sizeof(WidestWord)} | source | axes.back().extent;
    for (size_t i = 0; i + 1 < axes.size(); ++i) bits |= axes[i].strides[0] | axes[i].strides[1];
    const int64_t width = bits & -bits;
    int64_t words = axes.back().extent /= width;
    for (size_t i = 0; i + 1 < axes.size(); ++i) {
      words *= axes[i].extent;
      for (int64_t& stride : axes[i].strides) stride /= width;
    }
    return {OffsetCalculator(axes), source / width, width, words};
  }

  OPREG_DEVICE void operator()(uint32_t i, const Operands& t) const {
    const OffsetCalculator::Offsets at = offsets(i);
    MoveWord(width, t.in[0], source + at.of[0], t.out[0], at.of[1]);
  }

  OffsetCalculator offsets;
  int64_t source;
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
  return [move = Move::Of(axes, desc.first * width), all = Operands(setup)](
             const KernelCall& call) { QueueElements(call, move.words, all.At(call), move); };
}

// Moves neighbouring parts of the rows of a whole into it, or out of it. It counts in words.
struct MoveParts {
  static constexpr int kMostParts = 32;

  OPREG_DEVICE void operator()(uint32_t i, const Operands& t) const {
    const uint32_t row = span.Quotient(i);
    const uint32_t column = span.Remainder(i);
    int part = 0;
    for (int step = kMostParts / 2; step > 0; step /= 2) {
      if (part + step < count && starts[part + step] <= column) part += step;
    }
    const int64_t in_part = row * (starts[part + 1] - starts[part]) + column - starts[part];
    const int64_t in_whole = row * whole + first + column;
    if (joins) {
      MoveWord(width, {parts[part]}, in_part, t.out[0], in_whole);
    } else {
      MoveWord(width, t.in[0], in_whole, {parts[part]}, in_part);
    }
  }

  void* parts[kMostParts] = {};
  uint32_t starts[kMostParts + 1] = {};  // From `first`. The last is `span`.
  int count = 0;
  bool joins = false;
  Divisor span;
  int64_t first = 0;
  int64_t whole = 0;
  int64_t width = 0;
};

// The parts are the inputs if it joins, and else the outputs. A row of them starts at byte `first`.
Kernel BuildParts(KernelSetup& setup, bool joins, int64_t rows, int64_t first) {
  const int count = joins ? setup.num_inputs() : setup.num_outputs();
  const int64_t whole = (joins ? setup.out() : setup.in(0)).bytes() / rows;
  const auto bytes = [&](int i) { return (joins ? setup.in(i) : setup.out(i)).bytes() / rows; };
  std::vector<MoveParts> moves;
  for (int begin = 0; begin < count; begin += MoveParts::kMostParts) {
    MoveParts& move = moves.emplace_back();
    move.joins = joins;
    move.count = std::min(count - begin, MoveParts::kMostParts);
    int64_t bits = int64_t{sizeof(WidestWord)} | whole | first;
    for (int i = 0; i < move.count; ++i) bits |= bytes(begin + i);
    move.width = bits & -bits;
    for (int i = 0; i < move.count; ++i) {
      move.starts[i + 1] = move.starts[i] + bytes(begin + i) / move.width;
    }
    move.span = Divisor(move.starts[move.count]);
    move.first = first / move.width;
    move.whole = whole / move.width;
    first += move.span.value() * move.width;
  }
  return [moves, rows, all = Operands(setup)](const KernelCall& call) {
    size_t next = 0;
    for (MoveParts move : moves) {
      for (int i = 0; i < move.count; ++i, ++next) {
        move.parts[i] = move.joins ? const_cast<void*>(call.in(next)) : call.out(next);
      }
      QueueElements(call, rows * move.span.value(), all.At(call), move);
    }
  };
}

Kernel BuildConcat(KernelSetup& setup, const ConcatDesc& desc) {
  return BuildParts(setup, true, desc.rows, 0);
}

Kernel BuildSplit(KernelSetup& setup, const SplitDesc& desc) {
  return BuildParts(setup, false, desc.rows, desc.skipped);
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
