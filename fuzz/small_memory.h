#ifndef OPREG_FUZZ_SMALL_MEMORY_H_
#define OPREG_FUZZ_SMALL_MEMORY_H_

namespace opreg::fuzz {

// While it lives, large allocations fail, as on a small machine. A model that is valid and needs
// gigabytes is no finding, and would only be slow. At other times libFuzzer gets what it asks for.
// There is one at a time.
class SmallMemory {
 public:
  SmallMemory();
  SmallMemory(const SmallMemory&) = delete;
  SmallMemory& operator=(const SmallMemory&) = delete;
  ~SmallMemory();
};

}  // namespace opreg::fuzz

#endif  // OPREG_FUZZ_SMALL_MEMORY_H_
