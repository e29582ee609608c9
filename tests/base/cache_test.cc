#include "base/cache.h"

#include <gtest/gtest.h>

namespace opreg::test {
namespace {

struct Blob {
  int64_t own_bytes;
  const void* shared = nullptr;  // A block of 80 bytes.
};

class Caching : public testing::Test {
 protected:
  static Footprint Measure(const Blob& blob) {
    Footprint footprint = {{&blob, blob.own_bytes}};
    if (blob.shared != nullptr) footprint[blob.shared] = 80;
    return footprint;
  }

  // Whether it had to be built.
  bool Builds(uint64_t key, Blob blob) {
    bool is_built = false;
    cache_.GetOrBuild({key}, [&] {
      is_built = true;
      return std::make_shared<Blob>(blob);
    });
    return is_built;
  }

  Cache<Blob> cache_{{3, 100}, Measure};
};

TEST_F(Caching, KeepsTheMostRecentWithinItsBytes) {
  EXPECT_TRUE(Builds(1, {40}));
  EXPECT_TRUE(Builds(2, {40}));
  EXPECT_FALSE(Builds(1, {40}));
  EXPECT_TRUE(Builds(3, {40}));
  EXPECT_EQ(cache_.bytes(), 80);
  EXPECT_FALSE(Builds(1, {40}));
  EXPECT_TRUE(Builds(2, {40}));
}

TEST_F(Caching, WhatIsTooLargeDisplacesNothing) {
  Builds(1, {40});
  EXPECT_TRUE(Builds(2, {101}));
  EXPECT_TRUE(Builds(2, {101}));
  EXPECT_FALSE(Builds(1, {40}));
}

TEST_F(Caching, CountsASharedBlockOnceAndBoundsTheObjects) {
  for (uint64_t key = 0; key < 4; ++key) Builds(key, {5, this});
  EXPECT_EQ(cache_.bytes(), 80 + 3 * 5);
  EXPECT_TRUE(Builds(0, {5, this}));
}

TEST_F(Caching, LetsGoOfWhatHasGrownButFindsItWhileItIsUsed) {
  auto blob = std::make_shared<Blob>(Blob{10});
  cache_.GetOrBuild({1}, [&] { return blob; });
  blob->own_bytes = 101;
  cache_.Remeasure(blob);
  EXPECT_EQ(cache_.bytes(), 0);
  EXPECT_FALSE(Builds(1, {10}));
  blob = nullptr;
  EXPECT_TRUE(Builds(1, {10}));
}

}  // namespace
}  // namespace opreg::test
