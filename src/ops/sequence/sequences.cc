// Operators on a batch of sequences that are padded to one number of steps.
#include "ops/sequence/sequences.h"

#include <cstring>

#include "base/elements.h"
#include "opreg/primitive.h"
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

Sequences SequencesOf(const NodeView& node) {
  const bool steps_first = SequenceParamsOf(node.attrs()).axis == 0;
  const int64_t steps = node.in(0).shape[steps_first ? 0 : 1];
  const int64_t batch = node.in(0).shape[steps_first ? 1 : 0];
  return {steps_first, steps, batch, node.in(0).bytes() / (steps * batch),
          node.in(node.num_inputs() - 1).dtype};
}

template <SequenceDesc::Kind kKind>
SequenceDesc DescribeSequence(const NodeView& node) {
  return {SequencesOf(node), kKind,
          kKind == SequenceDesc::kMask ? node.params<MaskParams>().value : 0};
}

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
  const Sequences s = SequencesOf(setup);
  return ForEach(s.batch, s.block,
                 [=] OPREG_HD(int64_t sample, const char* x, const void* lengths, char* y) {
                   std::memcpy(y + sample * s.block, x + s.StartOfLast(lengths, sample), s.block);
                 });
}

Kernel BuildReverse(KernelSetup& setup) {
  const Sequences s = SequencesOf(setup);
  return ForEach(s.steps * s.batch, s.block,
                 [=] OPREG_HD(int64_t i, const char* x, const void* lengths, char* y) {
                   std::memcpy(y + i * s.block, x + s.StartOfMirrored(lengths, i), s.block);
                 });
}

Kernel BuildMask(KernelSetup& setup) {
  const Sequences s = SequencesOf(setup);
  const DType dtype = setup.out().dtype;
  return ByWidth(dtype, [&]<typename Word>(Word) {
    const Word filler = WordOf<Word>(setup.params<MaskParams>().value, dtype);
    const int64_t size = s.block / WidthOf(dtype);
    return ForEach(s.steps * s.batch, size,
                   [=] OPREG_HD(int64_t i, const Word* x, const void* lengths, Word* y) {
                     if (!s.Counts(lengths, i)) {
                       for (int64_t at = i * size; at < (i + 1) * size; ++at) y[at] = filler;
                     } else if (x != y) {
                       std::memcpy(y + i * size, x + i * size, s.block);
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
      .aliases({"_npx_sequence_last"})
      .params<SequenceParams>()
      .shapes(InferLast)
      .primitive(DescribeSequence<SequenceDesc::kLast>)
      .kernel(BuildLast);

  DefineSequenceOp(tx, "SequenceReverse",
                   "Reverses each sequence, and leaves its padding in place.")
      .aliases({"_npx_sequence_reverse"})
      .params<SequenceParams>()
      .shapes(InferSameSteps)
      .primitive(DescribeSequence<SequenceDesc::kReverse>)
      .kernel(BuildReverse);

  DefineSequenceOp(tx, "SequenceMask", "Overwrites the padding of each sequence.")
      .aliases({"_npx_sequence_mask"})
      .params<MaskParams>()
      .shapes(InferSameSteps)
      .inplace_inputs({0})
      .set(kIsView, [](const NodeView& node) { return node.num_inputs() == 1; })
      .primitive(DescribeSequence<SequenceDesc::kMask>)
      .kernel(BuildMask);
}

}  // namespace opreg::ops
