#include "format/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <new>

#include "base/text.h"
#include "format/byte_reader.h"
#include "opreg/limits.h"

namespace opreg {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr size_t kEndBytes = 22;
constexpr size_t kLocatorBytes = 20;
constexpr uint64_t kMostDeflateRatio = 1032;

void Expect(ByteReader& reader, std::string_view signature, std::string_view what) {
  Require(reader.Take(signature.size(), what) == signature, "the ZIP archive is damaged: ", what,
          " is not where it should be");
}

ByteReader ReaderAt(std::string_view archive, uint64_t offset) {
  ByteReader reader(archive);
  reader.Take(offset, "what an offset skips");
  return reader;
}

struct Directory {
  uint64_t count;
  uint64_t offset;
};

template <typename Count, typename Offset>
Directory ReadDirectory(ByteReader& reader) {
  const auto count = reader.Read<Count>("the number of members");
  reader.Take(sizeof(Offset), "the size of the directory");
  return {count, reader.Read<Offset>("the offset of the directory")};
}

Directory FindDirectory(std::string_view archive) {
  const size_t end = archive.size() < kEndBytes ? std::string_view::npos
                                                : archive.rfind(kEnd, archive.size() - kEndBytes);
  Require(end != std::string_view::npos, "the ZIP archive is truncated: its ", archive.size(),
          " bytes end without a directory");
  if (end < kLocatorBytes || !archive.substr(end - kLocatorBytes).starts_with(kEnd64Locator)) {
    ByteReader reader = ReaderAt(archive, end + 10);
    return ReadDirectory<uint16_t, uint32_t>(reader);
  }
  ByteReader reader =
      ReaderAt(archive, ReaderAt(archive, end - kLocatorBytes + 8).Read<uint64_t>("an offset"));
  Expect(reader, kEnd64, "the ZIP64 record");
  reader.Take(28, "the ZIP64 record");
  return ReadDirectory<uint64_t, uint64_t>(reader);
}

// Numbers that do not fit 32 bits are in an extra field, in the order given.
void Widen(std::string_view extra, std::initializer_list<uint64_t*> numbers) {
  constexpr uint16_t kZip64Field = 1;
  for (ByteReader fields(extra); fields.remaining() >= 4;) {
    const auto id = fields.Read<uint16_t>("an extra field");
    ByteReader field(fields.Take(fields.Read<uint16_t>("an extra field"), "an extra field"));
    for (uint64_t* number : numbers) {
      if (id == kZip64Field && *number == UINT32_MAX) *number = field.Read<uint64_t>("a size");
    }
  }
}

// The sizes in a local header may be zero, so it is only skipped.
std::string_view FindData(std::string_view archive, uint64_t offset, uint64_t size) {
  ByteReader reader = ReaderAt(archive, offset);
  Expect(reader, kLocalHeader, "a member");
  reader.Take(22, "a header");
  const auto name_size = reader.Read<uint16_t>("a header");
  reader.Take(name_size + reader.Read<uint16_t>("a header"), "a header");
  return reader.Take(size, "a member");
}

ZipMember ReadEntry(ByteReader& reader, std::string_view archive) {
  constexpr std::string_view kWhat = "an entry of the directory";
  Expect(reader, kDirectoryEntry, kWhat);
  reader.Take(4, kWhat);  // Versions.
  const bool is_encrypted = (reader.Read<uint16_t>(kWhat) & 1) != 0;
  const auto method = reader.Read<uint16_t>(kWhat);
  reader.Take(4, kWhat);  // The time.
  ZipMember member;
  member.is_deflated = method == Z_DEFLATED;
  member.checksum = reader.Read<uint32_t>(kWhat);
  uint64_t packed_size = reader.Read<uint32_t>(kWhat);
  member.size = reader.Read<uint32_t>(kWhat);
  const auto name_size = reader.Read<uint16_t>(kWhat);
  const auto extra_size = reader.Read<uint16_t>(kWhat);
  const auto comment_size = reader.Read<uint16_t>(kWhat);
  reader.Take(8, kWhat);  // The disk, and file attributes.
  uint64_t offset = reader.Read<uint32_t>(kWhat);
  member.name = reader.Take(name_size, kWhat);
  Widen(reader.Take(extra_size, kWhat), {&member.size, &packed_size, &offset});
  reader.Take(comment_size, kWhat);

  WithContext([&] { return Str("member ", Quoted(member.name)); },
              [&] {
                Require(!is_encrypted, "it is encrypted");
                Require(method == 0 || member.is_deflated, "compression method ", method,
                        " is not supported; expected stored (0) or deflated (8)");
                member.packed = FindData(archive, offset, packed_size);
                Require(member.is_deflated ? member.size / kMostDeflateRatio <= packed_size
                                           : member.size == packed_size,
                        "it is damaged: ", packed_size, " bytes cannot hold ", member.size);
              });
  return member;
}

void Inflate(std::string_view packed, std::byte* target, uint64_t size) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> release(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(target);
  int status = Z_OK;
  while (status == Z_OK) {  // zlib takes at most 4 GiB at a time.
    stream.avail_in = std::min<uint64_t>(packed.size() - stream.total_in, UINT32_MAX);
    stream.avail_out = std::min<uint64_t>(size - stream.total_out, UINT32_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  Require(status == Z_STREAM_END && stream.total_out == size,
          "it is damaged: it does not inflate to ", size, " bytes");
}

}  // namespace

std::string_view ZipMember::Unpack(Buffer& room) const {
  if (size == 0) return {};
  std::string_view contents = packed;
  if (is_deflated) {
    room = Buffer(static_cast<int64_t>(size));
    Inflate(packed, room.data(), size);
    contents = {reinterpret_cast<const char*>(room.data()), size};
  }
  Require(crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), size) == checksum,
          "it is damaged: its checksum does not match");
  return contents;
}

std::vector<ZipMember> ListZipMembers(std::string_view archive) {
  const Directory directory = FindDirectory(archive);
  Require(directory.count <= kMaxNodes, "there are ", directory.count, " members; the limit is ",
          kMaxNodes);
  ByteReader reader = ReaderAt(archive, directory.offset);
  std::vector<ZipMember> members;
  uint64_t packed = 0;
  uint64_t unpacked = 0;
  while (members.size() < directory.count) {
    members.push_back(ReadEntry(reader, archive));
    packed += members.back().packed.size();
    unpacked += members.back().size;
    Require(packed <= archive.size(), "the ZIP archive is damaged: its members overlap");
    Require(unpacked <= kMaxPlanBytes, "the ZIP archive unpacks to more than the limit of ",
            kMaxPlanBytes, " bytes");
  }
  return members;
}

}  // namespace opreg
