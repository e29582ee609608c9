// This program's operator new and the library's mmap, counted and made to fail on request.
#ifndef OPREG_TESTS_ALLOCATION_ALLOCATOR_H_
#define OPREG_TESTS_ALLOCATION_ALLOCATOR_H_

#include <cstdint>

namespace opreg::test {

// Of all threads.
int64_t AllocationsMade();
int64_t AllocationsLive();

// Lets a number of allocations succeed, and then fails the next one, or all that follow. Only
// allocations inside During count. Thread-compatible, and one at a time.
class Shortage {
 public:
  enum Length { kOnce, kLasting };

  Shortage(int64_t successes, Length length);

  template <typename Call>
  auto During(const Call& call) {
    SetActive(!has_struck());
    const auto result = call();
    SetActive(false);
    return result;
  }
  bool has_struck() const;

 private:
  void SetActive(bool is_active);
};

}  // namespace opreg::test

#endif  // OPREG_TESTS_ALLOCATION_ALLOCATOR_H_
