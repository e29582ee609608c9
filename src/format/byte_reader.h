#ifndef OPREG_FORMAT_BYTE_READER_H_
#define OPREG_FORMAT_BYTE_READER_H_

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "opreg/error.h"

namespace opreg {

static_assert(std::endian::native == std::endian::little, "MXNet's files are little-endian");

// Takes fields from the front of a file, and throws Error where it ends too soon.
// Thread-compatible.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : size_(bytes.size()), rest_(bytes) {}

  uint64_t remaining() const { return rest_.size(); }

  std::string_view Take(uint64_t count, std::string_view what) {
    Require(count <= rest_.size(), "the file is truncated: ", what, " takes ", count,
            " bytes at offset ", size_ - rest_.size(), ", but only ", rest_.size(), " are left");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <typename T>
  T Read(std::string_view what) {
    T value;
    const std::string_view bytes = Take(sizeof value, what);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

 private:
  size_t size_;
  std::string_view rest_;
};

}  // namespace opreg

#endif  // OPREG_FORMAT_BYTE_READER_H_
