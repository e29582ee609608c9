// Cast, and the casts that automatic mixed precision leaves in a graph.
#include <algorithm>

#include "base/elements.h"
#include "opreg/op_traits.h"
#include "ops/common/descriptors.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct CastParams {
  void Declare(Fields& fields) { fields.Required("dtype", dtype, "The dtype of the output."); }
  DType dtype = DType::kFloat32;
};

struct MulticastParams {
  void Declare(Fields& fields) {
    fields.Required("num_outputs", num_outputs, "The number of inputs and outputs.").AtLeast(1);
    fields.Optional("cast_narrow", narrow, "Choose the narrowest dtype instead of the widest.");
  }
  int64_t num_outputs = 0;
  bool narrow = false;
};

Kernel BuildCast(KernelSetup& setup, CastDesc desc) {
  struct Conversion {
    DType from;
    DType to;
    int64_t size;
  };
  std::vector<Conversion> conversions;
  conversions.reserve(setup.num_inputs());
  for (int i = 0; i < setup.num_inputs(); ++i) {
    conversions.push_back({setup.in(i).dtype, setup.out(i).dtype, setup.in(i).shape.size()});
  }
  return [conversions, desc](const KernelCall& call) {
    for (size_t i = 0; i < conversions.size(); ++i) {
      const Conversion& c = conversions[i];
      call.ParallelFor(c.size, 1, [&](int64_t begin, int64_t end) {
        if (desc.rounds_to_bfloat16 && c.to == DType::kBfloat16) {
          if (c.from == DType::kFloat32) {
            std::transform(call.in<float>(i) + begin, call.in<float>(i) + end,
                           call.out<Bfloat16>(i) + begin,
                           [](float x) { return Bfloat16::Nearest(x); });
            return;
          }
          for (int64_t k = begin; k < end; ++k) {
            call.out<Bfloat16>(i)[k] = Bfloat16::Nearest(LoadElement<float>(call.in(i), c.from, k));
          }
          return;
        }
        ConvertElements(call.in<std::byte>(i) + begin * WidthOf(c.from), c.from,
                        call.out<std::byte>(i) + begin * WidthOf(c.to), c.to, end - begin);
      });
    }
  };
}

constexpr CastDesc kMixedPrecisionCast{.rounds_to_bfloat16 = true};

OpDef DefineCast(Transaction& tx, std::string_view name, std::string description, CastDesc desc) {
  return OpDef(tx, name, std::move(description))
      .inputs({"data"})
      .params<CastParams>()
      .same_shape()
      .set(kIsView, [](const NodeView& node) { return node.is_all(node.out().dtype); })
      .set(kChannelsLast, OfAnyRank(AnyLayout))
      .primitive(FixedDesc(desc))
      .kernel([desc](KernelSetup& setup) { return BuildCast(setup, desc); });
}

// Mixed precision leaves other dtypes alone, such as those of indices and masks.
bool IsMixable(DType dtype) { return IsFloat(dtype) && dtype != DType::kFloat64; }

void InferAmpCast(TypeInference& types) {
  types.set_out(0, IsMixable(types.in(0)) ? types.params<CastParams>().dtype : types.in(0));
}

// As in MXNet, the widest is the first input's dtype unless some input is float32.
void InferMulticast(TypeInference& types) {
  if (!types.inputs_known()) return;
  const bool narrow = types.params<MulticastParams>().narrow;
  DType chosen = narrow ? DType::kFloat32 : types.in(0);
  for (int i = 0; i < types.num_inputs(); ++i) {
    const DType dtype = types.in(i);
    if (narrow ? IsMixable(dtype) && dtype != DType::kFloat32 : dtype == DType::kFloat32) {
      chosen = dtype;
    }
  }
  for (int i = 0; i < types.num_outputs(); ++i) {
    types.set_out(i, IsMixable(types.in(i)) ? chosen : types.in(i));
  }
}

}  // namespace

void RegisterCast(Transaction& tx) {
  DefineCast(tx, "Cast",
             "Converts to another dtype. Conversion to an integer or to bfloat16 truncates.", {})
      .aliases({"cast", "_npi_cast", "_npx_cast"})
      .types([](TypeInference& types) { types.set_out(0, types.params<CastParams>().dtype); });
  DefineCast(
      tx, "amp_cast",
      "Cast, as automatic mixed precision inserts it. It rounds to nearest. Integers, bool and "
      "float64 stay as they are.",
      kMixedPrecisionCast)
      .aliases({"_npi_amp_cast"})
      .types(InferAmpCast);

  OpDef(tx, "amp_multicast",
        "Converts several tensors to the widest of their dtypes. Integers, bool and float64 "
        "stay as they are.")
      .aliases({"_npi_amp_multicast"})
      .variadic_inputs(CountOf(&MulticastParams::num_outputs))
      .params<MulticastParams>()
      .numbered_outputs(CountOf(&MulticastParams::num_outputs))
      .shapes([](ShapeInference& shapes) {
        for (int i = 0; i < shapes.num_inputs(); ++i) shapes.Unify(i, i);
      })
      .types(InferMulticast)
      .primitive(FixedDesc(kMixedPrecisionCast))
      .kernel([](KernelSetup& setup) { return BuildCast(setup, kMixedPrecisionCast); });
}

}  // namespace opreg::ops
