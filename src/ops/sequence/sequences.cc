// Operators on a batch of sequences that are padded to one number of steps.
#include <cstring>

#include "base/elements.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/words.h"

namespace opreg::ops {
namespace {

struct SequenceParams {
  void Declare(Fields& fields) {
    fields.Optional("use_sequence_length", use_lengths,
                    "Take each sequence's length from an input. By default all steps count.");
    fields.Optional("axis", axis, "The axis of the steps. The other of the first two is the batch.")
        .AtLeast(0)
        .AtMost(1);
  }
  bool use_lengths = false;
  int64_t axis = 0;
};

struct MaskParams {
  void Declare(Fields& fields) {
    sequence.Declare(fields);
    fields.Optional("value", value, "What the steps beyond a sequence's length become.");
  }
  SequenceParams sequence;
  float value = 0;
};

const SequenceParams& SequenceParamsOf(const NodeAttrs& attrs) {
  const auto* mask = std::any_cast<MaskParams>(&attrs.parsed);
  return mask != nullptr ? mask->sequence : attrs.params<SequenceParams>();
}

// The data as blocks of bytes, one for each step of each sample.
struct Sequences {
  explicit Sequences(const NodeView& node)
      : steps_first(SequenceParamsOf(node.attrs()).axis == 0),
        steps(node.in(0).shape[steps_first ? 0 : 1]),
        batch(node.in(0).shape[steps_first ? 1 : 0]),
        block(node.in(0).bytes() / (steps * batch)),
        length_dtype(node.in(node.num_inputs() - 1).dtype) {}

  OPREG_HD int64_t StepOf(int64_t index) const {
    return steps_first ? index / batch : index % steps;
  }
  OPREG_HD int64_t SampleOf(int64_t index) const {
    return steps_first ? index % batch : index / steps;
  }
  OPREG_HD int64_t Start(int64_t step, int64_t sample) const {
    return (steps_first ? step * batch + sample : sample * steps + step) * block;
  }
  // In [0, steps].
  OPREG_HD int64_t Length(const void* lengths, int64_t sample) const {
    if (lengths == nullptr) return steps;
    const auto length = LoadElement<int64_t>(lengths, length_dtype, sample);
    return length < 0 ? 0 : length > steps ? steps : length;
  }

  bool steps_first;
  int64_t steps;
  int64_t batch;
  int64_t block;
  DType length_dtype;
};

void InferLengths(ShapeInference& shapes) {
  RequireRank(shapes, 0, 2);
  const Shape data = shapes.in(0);
  if (shapes.num_inputs() == 1 || !data.has_rank()) return;
  shapes.set_in(1, {data[1 - SequenceParamsOf(shapes.node().attrs()).axis]});
}

void InferSameSteps(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  InferLengths(shapes);
}

void InferLast(ShapeInference& shapes) {
  InferLengths(shapes);
  const Shape data = shapes.in(0);
  if (!data.has_rank()) return;
  const int64_t axis = shapes.params<SequenceParams>().axis;
  Require(data[axis] != 0, "the data has shape ", data, ", and so no last step");
  shapes.set_out(0, data.Without(axis));
  shapes.set_in(0, shapes.out().Inserting(axis, data[axis]));
}

Kernel BuildLast(KernelSetup& setup) {
  const Sequences s(setup);
  return ForEach(s.batch, s.block,
                 [=] OPREG_HD(int64_t sample, const char* x, const void* lengths, char* y) {
                   const int64_t length = s.Length(lengths, sample);
                   std::memcpy(y + sample * s.block,
                               x + s.Start(length > 0 ? length - 1 : 0, sample), s.block);
                 });
}

Kernel BuildReverse(KernelSetup& setup) {
  const Sequences s(setup);
  return ForEach(s.steps * s.batch, s.block,
                 [=] OPREG_HD(int64_t i, const char* x, const void* lengths, char* y) {
                   const int64_t step = s.StepOf(i);
                   const int64_t length = s.Length(lengths, s.SampleOf(i));
                   const int64_t source = step < length ? length - 1 - step : step;
                   std::memcpy(y + i * s.block, x + s.Start(source, s.SampleOf(i)), s.block);
                 });
}

Kernel BuildMask(KernelSetup& setup) {
  const Sequences s(setup);
  const DType dtype = setup.out().dtype;
  return ByWidth(dtype, [&]<typename Word>(Word) {
    const Word filler = WordOf<Word>(setup.params<MaskParams>().value, dtype);
    const int64_t size = s.block / WidthOf(dtype);
    return ForEach(s.steps * s.batch, size,
                   [=] OPREG_HD(int64_t i, const Word* x, const void* lengths, Word* y) {
                     const bool counts = s.StepOf(i) < s.Length(lengths, s.SampleOf(i));
                     for (int64_t at = i * size; at < (i + 1) * size; ++at) {
                       y[at] = counts ? x[at] : filler;
                     }
                   });
  });
}

OpDef DefineSequenceOp(Transaction& tx, std::string_view name, std::string description) {
  const FCount count = [](const NodeAttrs& attrs) {
    return SequenceParamsOf(attrs).use_lengths ? 2 : 1;
  };
  return OpDef(tx, name, std::move(description))
      .inputs({"data", "sequence_length"}, count)
      .types(OutputTypeOfFirstInput);
}

}  // namespace

void RegisterSequences(Transaction& tx) {
  DefineSequenceOp(tx, "SequenceLast",
                   "The last step of each sequence. Lengths are limited to [1, steps].")
      .params<SequenceParams>()
      .shapes(InferLast)
      .kernel(BuildLast);

  DefineSequenceOp(tx, "SequenceReverse",
                   "Reverses each sequence, and leaves its padding in place.")
      .params<SequenceParams>()
      .shapes(InferSameSteps)
      .kernel(BuildReverse);

  DefineSequenceOp(tx, "SequenceMask", "Overwrites the padding of each sequence.")
      .aliases({"_npx_sequence_mask"})
      .params<MaskParams>()
      .shapes(InferSameSteps)
      .inplace_inputs({0})
      .set(kIsView, [](const NodeView& node) { return node.num_inputs() == 1; })
      .kernel(BuildMask);
}

}  // namespace opreg::ops
