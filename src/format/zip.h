// Reads ZIP archives as far as NumPy and MXNet write them: stored or deflated, with or without
// ZIP64. A library for this would bring a TLS stack into the host, for encrypted members.
#ifndef OPREG_FORMAT_ZIP_H_
#define OPREG_FORMAT_ZIP_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "opreg/buffer.h"

namespace opreg {

inline constexpr std::string_view kZipMagic = "PK";

// One file of an archive, into which it points. Thread-compatible.
struct ZipMember {
  // The contents, which lie in the archive or else in `room`. Throws Error if they are damaged.
  std::string_view Unpack(Buffer& room) const;

  std::string_view name;
  std::string_view packed;
  uint64_t size = 0;
  uint32_t checksum = 0;
  bool is_deflated = false;
};

// In the order of the central directory. Throws Error, also if they would not fit kMaxPlanBytes.
std::vector<ZipMember> ListZipMembers(std::string_view archive);

}  // namespace opreg

#endif  // OPREG_FORMAT_ZIP_H_
