// What inference needs to treat shapes and dtypes alike.
#ifndef OPREG_GRAPH_INFERENCE_TRAITS_H_
#define OPREG_GRAPH_INFERENCE_TRAITS_H_

#include "opreg/inference.h"

namespace opreg {

template <typename T>
struct InferenceTraits;

template <>
struct InferenceTraits<Shape> {
  static constexpr const char* kNoun = "shape";
  static constexpr Shape Value::*kMember = &Value::shape;

  static Shape Nothing() { return Shape::Unknown(); }
  static bool IsComplete(const Shape& shape) { return shape.is_known(); }
  static bool Merge(Shape& shape, const Shape& more) {
    if (!shape.Merge(more)) return false;
    shape.CheckLimits();
    return true;
  }
  static void RunRule(ShapeInference& inference) {
    inference.registry().Get(inference.node().attrs().op, kInferShape)(inference);
  }
};

template <>
struct InferenceTraits<DType> {
  static constexpr const char* kNoun = "dtype";
  static constexpr DType Value::*kMember = &Value::dtype;

  static DType Nothing() { return DType::kUnknown; }
  static bool IsComplete(DType dtype) { return dtype != DType::kUnknown; }
  static bool Merge(DType& dtype, DType more) {
    if (dtype == DType::kUnknown) dtype = more;
    return more == DType::kUnknown || more == dtype;
  }
  static void RunRule(TypeInference& inference) {
    const FInferType* rule = inference.registry().Find(inference.node().attrs().op, kInferType);
    if (rule != nullptr) return (*rule)(inference);
    inference.UnifyAll();
  }
};

}  // namespace opreg

#endif  // OPREG_GRAPH_INFERENCE_TRAITS_H_
