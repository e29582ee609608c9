#include "base/elements.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace opreg {
namespace {

template <typename To>
void ExpectAsOneByOne(const std::vector<float>& reals, DType dtype) {
  std::vector<To> integers(reals.size());
  ConvertElements(reals.data(), DType::kFloat32, integers.data(), dtype, std::ssize(reals));
  for (size_t i = 0; i < reals.size(); ++i) {
    ASSERT_EQ(integers[i], ConvertElement<To>(reals[i]))
        << reals[i] << " at " << i << " to " << NameOf(dtype);
  }
}

TEST(ConvertElements, TruncatesManyAsItDoesOneWhereverAnExtremeLies) {
  for (const float extreme : {0x1.fffffep30F, 0x1p31F, -0x1p31F, -3e9F, 1e30F, -INFINITY, NAN}) {
    for (const int place : {0, 63, 64, 150, 199}) {
      std::vector<float> reals(200);
      for (int i = 0; i < 200; ++i) reals[i] = static_cast<float>(i - 100) * 3.7F;
      reals[place] = extreme;
      ExpectAsOneByOne<uint8_t>(reals, DType::kUint8);
      ExpectAsOneByOne<int8_t>(reals, DType::kInt8);
      ExpectAsOneByOne<int32_t>(reals, DType::kInt32);
      ExpectAsOneByOne<int64_t>(reals, DType::kInt64);
    }
  }
}

}  // namespace
}  // namespace opreg
