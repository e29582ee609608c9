// Host memory for tensors, and the identity by which equal contents are shared.
#ifndef OPREG_BUFFER_H_
#define OPREG_BUFFER_H_

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "opreg/export.h"

namespace opreg {

// Buffers and scratch areas start on a cache line. A caller's own tensors need not.
inline constexpr int64_t kAlignment = 64;

constexpr int64_t Aligned(int64_t bytes) { return (bytes + kAlignment - 1) & -kAlignment; }

// Aligned, uninitialised bytes. Thread-compatible.
class OPREG_API Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t bytes);  // Throws Error beyond kMaxPlanBytes, else std::bad_alloc.

  int64_t size() const { return data_ ? data_.get_deleter().bytes : 0; }
  std::byte* data() { return data_.get(); }
  const std::byte* data() const { return data_.get(); }

 private:
  struct Release {
    void operator()(std::byte* data) const;
    int64_t bytes;
  };
  std::unique_ptr<std::byte, Release> data_;
};

// A 128-bit hash under a secret key of the process. Equal digests are taken to mean equal contents.
struct OPREG_API Digest {
  static Digest Of(std::string_view bytes);
  static Digest Unique();  // Equal to no other.
  Digest Then(std::string_view bytes) const;
  Digest Then(const Digest& other) const;
  auto operator<=>(const Digest&) const = default;  // NOLINT(modernize-use-nullptr)

  uint64_t low = 0;
  uint64_t high = 0;
};

// The elements of a weight, or of something computed from weights. Immutable once shared.
struct Constant {
  Buffer bytes;
  Digest id;  // Stands for the contents: where they came from, not a hash of them.
};
using ConstantPtr = std::shared_ptr<const Constant>;

}  // namespace opreg

#endif  // OPREG_BUFFER_H_
