#ifndef OPREG_TESTS_BACKENDS_WIDE_HWY_CONTRIB_MATH_MATH_INL_H_
#define OPREG_TESTS_BACKENDS_WIDE_HWY_CONTRIB_MATH_MATH_INL_H_

#include <hwy/highway.h>

namespace hwy::wide {

template <typename D>
Vec<D> Log(D /*d*/, Vec<D> v) {
  return EachLane([](float x) { return std::log(x); }, v);
}

template <typename D>
Vec<D> Log1p(D /*d*/, Vec<D> v) {
  return EachLane([](float x) { return std::log1p(x); }, v);
}

}  // namespace hwy::wide

#endif  // OPREG_TESTS_BACKENDS_WIDE_HWY_CONTRIB_MATH_MATH_INL_H_
