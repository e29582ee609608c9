// What the operators that draw random numbers share.
#ifndef OPREG_OPS_RANDOM_SAMPLING_H_
#define OPREG_OPS_RANDOM_SAMPLING_H_

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/random.h"
#include "base/text.h"
#include "graph/attr_text.h"
#include "opreg/op_def.h"

namespace opreg::ops {

inline constexpr int64_t kDrawCost = 50;  // For ParallelFor.

// A kernel that gets a fresh stream for each call.
using Sampler = std::function<void(const KernelCall&, const RandomStream&)>;

inline OpDef DefineSampler(Transaction& tx, std::string_view name, std::string description,
                           Sampler (*build)(KernelSetup&),
                           SourceLocation where = SourceLocation::Here()) {
  return OpDef(tx, name, std::move(description), where)
      .set(kIsRandom, [](const NodeView& /*node*/) { return true; })
      .kernel([build](KernelSetup& setup) -> Kernel {
        return [sample = build(setup)](const KernelCall& call) {
          sample(call, RandomStream::Next(call));
        };
      });
}

// Of an attribute that leaves nothing to be inferred.
inline Shape ShapeOfDraws(const std::optional<Ints>& given) {
  const Shape shape(given.value_or(Ints()));
  Require(std::all_of(shape.begin(), shape.end(), [](int64_t extent) { return extent >= 0; }),
          "the shape of the draws has a negative extent: ", given.value_or(Ints()));
  return shape;
}

// Declares a required integer that, unlike other attributes, may need 64 bits. It may be None.
inline void DeclareLong(Fields& fields, std::string_view key, std::optional<int64_t>& member,
                        std::string_view description) {
  std::string text = "None";
  fields.Required(key, text, description);
  member = ParseInteger(text);
  Require(member || IsNone(text), "attribute '", key, "' is ", Quoted(text),
          ", which is not a valid int");
}

inline void OutputsAreInt64(TypeInference& types) {
  for (int i = 0; i < types.num_outputs(); ++i) types.set_out(i, DType::kInt64);
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_RANDOM_SAMPLING_H_
