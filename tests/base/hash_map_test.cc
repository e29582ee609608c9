#include "base/hash_map.h"

#include <gtest/gtest.h>

#include <new>
#include <string>

namespace opreg {
namespace {

int allocations_left = 0;

template <typename T>
struct Scarce : std::allocator<T> {
  Scarce() = default;
  template <typename Other>
  Scarce(const Scarce<Other>& /*other*/) {}

  T* allocate(size_t count) {
    if (allocations_left-- <= 0) throw std::bad_alloc();
    return std::allocator<T>::allocate(count);
  }
};

struct ScarceSet
    : internal::HashTable<absl::flat_hash_set<int, absl::Hash<int>, std::equal_to<>, Scarce<int>>> {
  void insert(int key) { WithRoom().insert(key); }
};

TEST(HashTable, KeepsItsElementsWhenAnAllocationFails) {
  for (int successes = 0; successes < 8; ++successes) {
    allocations_left = successes;
    ScarceSet set;
    int count = 0;
    const auto fill = [&] {
      for (;; ++count) set.insert(count);
    };
    EXPECT_THROW(fill(), std::bad_alloc);
    if (count > 0) {
      EXPECT_THROW(ScarceSet{set}, std::bad_alloc);
    }
    allocations_left = 1;
    set.insert(count);
    EXPECT_EQ(set.size(), count + 1);
    for (int key = 0; key <= count; ++key) ASSERT_TRUE(set.contains(key));
  }
}

TEST(HashMap, KeepsTheFirstValueOfEachKeyAsItGrows) {
  HashMap<std::string, int> map;
  for (int i = 0; i < 2000; ++i)
    EXPECT_EQ(map.emplace(std::to_string(i % 1000), i).second, i < 1000);
  for (int i = 0; i < 1000; ++i) EXPECT_EQ(map[std::to_string(i)], i);
  EXPECT_EQ(map.size(), 1000);
  EXPECT_EQ(map.find("absent"), map.end());
}

TEST(HashSet, ACopyIsIndependent) {
  HashSet<int> set;
  set.insert(1);
  HashSet<int> copy;
  copy = set;
  EXPECT_FALSE(copy.insert(1).second);
  EXPECT_TRUE(copy.insert(2).second);
  EXPECT_FALSE(set.contains(2));
}

}  // namespace
}  // namespace opreg
