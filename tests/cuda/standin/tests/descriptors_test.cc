// These descriptors work without a device, so this runs on both the stand-in and the real cuDNN.
#include <gtest/gtest.h>

#include "cudnn_parts.h"

namespace {

class DescriptorTest : public testing::Test, protected CudnnParts {
 protected:
  // Whether all calls that led to the part have succeeded.
  bool IsAccepted(Part /*part*/) { return TakeStatus() == CUDNN_STATUS_SUCCESS; }
};

TEST_F(DescriptorTest, Tensors) {
  EXPECT_TRUE(IsAccepted(Tensor(1, {2, 3, 4, 5})));
  EXPECT_TRUE(IsAccepted(Tensor(1, {2, 3, 4, 5}, {60, 1, 15, 3})));
  EXPECT_FALSE(IsAccepted(Tensor(1, {-1, 1, 1, 1})));
  EXPECT_FALSE(IsAccepted(Tensor(1, {2, 3, 4, 5}, {20, 5, 1})));
  EXPECT_FALSE(IsAccepted(Tensor(1, {2, 3, 4, 5}, {}, 2)));
  Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  EXPECT_FALSE(IsAccepted(Finalize()));
}

TEST_F(DescriptorTest, Attributes) {
  const Part fresh = Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_FLOAT, std::vector{1.0F});
  EXPECT_FALSE(IsAccepted(fresh));
  Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, Sizes{2});
  EXPECT_FALSE(IsAccepted(fresh));
  const Part finished = Tensor(1, {1, 1, 1, 1});
  Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, Sizes{2});
  EXPECT_FALSE(IsAccepted(finished));
}

TEST_F(DescriptorTest, Windows) {
  EXPECT_TRUE(IsAccepted(Window({1, 0, 2}, {1, 2, 3}, {3, 2, 1})));
  EXPECT_FALSE(IsAccepted(Window({-1, 0})));
  EXPECT_FALSE(IsAccepted(Window({0, 0}, {1, 0})));
  EXPECT_FALSE(IsAccepted(Window({0, 0}, {1, 1}, {0, 1})));
}

TEST_F(DescriptorTest, Convolutions) {
  const Part x = Tensor(1, {2, 4, 9, 7});
  const Part window = Window({1, 0}, {2, 1}, {1, 3});
  const auto fits = [&](const Sizes& w, const Sizes& y) {
    return IsAccepted(Forward(window, x, Tensor(2, w), Tensor(3, y)));
  };
  EXPECT_TRUE(fits({6, 4, 3, 2}, {2, 6, 5, 4}));
  EXPECT_TRUE(fits({6, 2, 3, 2}, {2, 6, 5, 4}));
  EXPECT_FALSE(fits({6, 3, 3, 2}, {2, 6, 5, 4}));
  EXPECT_FALSE(fits({6, 4, 3, 2}, {2, 6, 5, 5}));
  EXPECT_FALSE(fits({6, 4, 3, 2}, {2, 5, 5, 4}));
  EXPECT_FALSE(fits({6, 4, 3, 2, 1}, {2, 6, 5, 4, 1}));
}

}  // namespace
