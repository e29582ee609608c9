#include "base/pages.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace opreg::test {
namespace {

// A page that has gone back to the system reads as zeros.
bool ReturnsPagesOf(int64_t bytes) {
  Buffer buffer(bytes);
  std::fill_n(buffer.data(), bytes, std::byte{1});
  ReturnPages(buffer);
  return buffer.data()[bytes / 2] == std::byte{0};
}

TEST(Pages, GoBackUnlessTheBufferIsSmall) {
  EXPECT_TRUE(ReturnsPagesOf(1 << 20));
  EXPECT_FALSE(ReturnsPagesOf(30 << 10));
}

}  // namespace
}  // namespace opreg::test
