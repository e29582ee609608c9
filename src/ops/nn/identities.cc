// Operators that matter only to gradients, sparse storage or placement. They pass their input on.
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct MakeLossParams {
  static void Declare(Fields& fields) {
    fields.Ignored({"grad_scale", "valid_thresh", "normalization"});
  }
};

struct GradientMultiplierParams {
  static void Declare(Fields& fields) { fields.Ignored({"scalar", "is_int"}); }
};

struct CastStorageParams {
  static void Declare(Fields& fields) { fields.Ignored({"stype"}); }
};

struct SparsenessParams {
  static void Declare(Fields& fields) {
    fields.Ignored({"sparseness_target", "penalty", "momentum"});
  }
};

void InferSparseness(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  RequireRank(shapes, 0, 2);
  if (shapes.in(0).has_rank()) shapes.set_in(1, {shapes.in(0)[1]});
}

OpDef DefineIdentity(Transaction& tx, std::string_view name, std::string description) {
  return OpDef(tx, name, std::move(description)).inputs({"data"}).same_shape().view();
}

}  // namespace

void RegisterIdentities(Transaction& tx) {
  DefineIdentity(tx, "_copy", "The input.").aliases({"identity"});
  DefineIdentity(tx, "_copyto", "The input.").aliases({"_npi_copyto"});
  OpDef(tx, "_np_copy", "The input.").aliases({"_npi_copy"}).inputs({"a"}).same_shape().view();
  DefineIdentity(tx, "_CrossDeviceCopy", "The input. A model runs on one device.");
  DefineIdentity(tx, "BlockGrad", "The input. Training stops the gradient here.")
      .aliases({"stop_gradient", "_sparse_stop_gradient", "_npx_stop_gradient"});
  DefineIdentity(tx, "make_loss", "The input, which training takes as a loss.")
      .aliases({"_sparse_make_loss"});
  DefineIdentity(tx, "MakeLoss", "The older form of make_loss.").params<MakeLossParams>();
  DefineIdentity(tx, "_contrib_gradientmultiplier", "The input. Training scales the gradient.")
      .params<GradientMultiplierParams>();
  DefineIdentity(tx, "cast_storage", "The input. All tensors are dense here.")
      .aliases({"_sparse_cast_storage"})
      .params<CastStorageParams>();

  OpDef(tx, "_identity_with_attr_like_rhs", "lhs, which must have the shape of rhs.")
      .inputs({"lhs", "rhs"})
      .ignored_inputs({1})
      .same_shape()
      .types(OutputTypeOfFirstInput)
      .view();

  OpDef(tx, "IdentityAttachKLSparseReg", "The data. Training adds a penalty on dense activations.")
      .inputs({"data", "moving_avg"})
      .params<SparsenessParams>()
      .auxiliary_inputs({1})
      .ignored_inputs({1})
      .shapes(InferSparseness)
      .types(OutputTypeOfFirstInput)
      .view();
}

}  // namespace opreg::ops
