// Host memory for tensors, and the identity by which equal contents are shared.
#ifndef OPREG_BUFFER_H_
#define OPREG_BUFFER_H_

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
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
// Thread-compatible.
struct OPREG_API Digest {
  static Digest Of(std::string_view bytes);
  static Digest Unique();  // Equal to no other.
  Digest Then(std::string_view bytes) const;
  Digest Then(const Digest& other) const;
  auto operator<=>(const Digest&) const = default;

  uint64_t low = 0;
  uint64_t high = 0;
};

struct Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

// The bytes of a constant. Once a kernel has packed all of them, only that copy is kept, and they
// are unpacked for whoever still asks. Thread-safe.
class OPREG_API ConstantBytes {
 public:
  // A constant that holds the same elements in another form, and how to get them back from it.
  struct Encoding {
    ConstantPtr constant;
    std::function<void(std::byte* bytes)> decode;
  };

  ConstantBytes() = default;
  ConstantBytes(Buffer bytes);  // NOLINT(google-explicit-constructor): for Constant{Buffer(n), id}.
  ConstantBytes(int64_t size, Encoding encoding);
  ConstantBytes(ConstantBytes&&) = default;
  ConstantBytes& operator=(ConstantBytes&&) = default;

  int64_t size() const { return size_; }
  // Pins the bytes: they stay for as long as the constant does. It takes a process-wide lock, so
  // keep the pointer.
  std::byte* data() { return Pin(); }
  const std::byte* data() const { return Pin(); }
  // The bytes stay for as long as the result does.
  std::shared_ptr<const std::byte> Borrow() const { return Find(); }

  // Keeps `encoding` in their place, unless they are pinned or have been replaced before.
  void Replace(Encoding encoding) const;
  const Constant* replacement() const;  // Null if they are kept as they are.

 private:
  std::byte* Pin() const;
  std::shared_ptr<std::byte> Find() const;

  int64_t size_ = 0;
  // Guarded by the lock of the caches.
  mutable std::shared_ptr<std::byte> kept_;
  mutable std::weak_ptr<std::byte> lent_;
  mutable std::shared_ptr<const Encoding> encoding_;  // It is set once.
  mutable bool is_pinned_ = false;
};

// The elements of a weight, or of something computed from weights. Immutable once shared.
struct Constant {
  ConstantBytes bytes;
  Digest id;  // Stands for the contents: where they came from, not a hash of them.
};

}  // namespace opreg

#endif  // OPREG_BUFFER_H_
