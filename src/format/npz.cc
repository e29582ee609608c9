#include "format/npz.h"

#define ZLIB_CONST
#include <absl/cleanup/cleanup.h>
#include <minizip/unzip.h>

#include <algorithm>
#include <memory>
#include <new>

#include "base/hash_map.h"
#include "base/text.h"
#include "format/byte_reader.h"
#include "format/npy.h"
#include "format/sparse.h"
#include "opreg/limits.h"

namespace opreg {
namespace {

constexpr std::string_view kSuffix = ".npy";

// A sparse array is a folder with this member, and with data, indices, shape and perhaps indptr.
constexpr std::string_view kFormatMember = "/format.npy";

// A ZIP archive in memory, through minizip. Thread-compatible.
class Unzipper {
 public:
  struct Member {
    std::string name;
    unz_file_info64 info;
    unz64_file_pos entry;
    uint64_t wide_offset;  // Of its header, if ZIP64 gives one.
  };

  explicit Unzipper(std::string_view bytes) {
    // minizip looks for the end record only in the last 64 KiB, and cannot open an empty archive.
    constexpr size_t kEndBytes = 22;
    const size_t end = bytes.size() < kEndBytes ? std::string_view::npos
                                                : bytes.rfind("PK\5\6", bytes.size() - kEndBytes);
    Require(end != std::string_view::npos, "the ZIP archive is truncated: its ", bytes.size(),
            " bytes end without a directory");
    bytes_ = bytes.substr(0, end + kEndBytes);
    if (end == 0 || bytes.starts_with("PK\6\6")) return;

    zlib_filefunc64_def stream = {
        .zopen64_file = [](void* self, const void*, int) { return self; },
        .zread_file = Read,
        .zwrite_file = nullptr,
        .ztell64_file = [](void* self, void*) { return static_cast<Unzipper*>(self)->at_; },
        .zseek64_file = Seek,
        .zclose_file = [](void*, void*) { return 0; },
        .zerror_file = [](void*, void*) { return 0; },
        .opaque = this};
    zip_.reset(unzOpen2_64("", &stream));
    Require(zip_ != nullptr, "the ZIP archive is damaged: its end record is inconsistent");
  }
  Unzipper(const Unzipper&) = delete;
  Unzipper& operator=(const Unzipper&) = delete;

  // In the order of the central directory. Throws Error, also if they would not fit kMaxPlanBytes.
  std::vector<Member> List() {
    unz_global_info64 directory{};
    if (zip_) unzGetGlobalInfo64(zip_.get(), &directory);
    Require(directory.number_entry <= kMaxNodes, "there are ", directory.number_entry,
            " members; the limit is ", kMaxNodes);
    std::vector<Member> members;
    uint64_t packed = 0;
    uint64_t unpacked = 0;
    while (members.size() < directory.number_entry) {
      Check(members.empty() ? unzGoToFirstFile(zip_.get()) : unzGoToNextFile(zip_.get()),
            "the ZIP archive is damaged: an entry of the directory is not where it should be");
      const unz_file_info64& info = members.emplace_back(Describe()).info;
      Require(info.compressed_size <= bytes_.size() - packed,
              "the ZIP archive is damaged: its members are larger than itself");
      Require(info.uncompressed_size <= kMaxPlanBytes - unpacked,
              "the ZIP archive unpacks to more than the limit of ", kMaxPlanBytes, " bytes");
      packed += info.compressed_size;
      unpacked += info.uncompressed_size;
    }
    return members;
  }

  // The contents, which lie in the archive or else in `room`. Throws Error.
  std::string_view Unpack(const Member& member, Buffer& room) {
    constexpr uint64_t kMostDeflateRatio = 1032;
    const unz_file_info64& info = member.info;
    const uint64_t size = info.uncompressed_size;
    const bool is_deflated = info.compression_method == Z_DEFLATED;
    Require((info.flag & 1) == 0, "it is encrypted");
    Require(is_deflated || info.compression_method == 0, "compression method ",
            info.compression_method, " is not supported; expected stored (0) or deflated (8)");
    Require(is_deflated ? size / kMostDeflateRatio <= info.compressed_size
                        : size == info.compressed_size,
            "it is damaged: ", info.compressed_size, " bytes cannot hold ", size);
    std::string_view contents = FindPacked(member);
    if (is_deflated) {
      room = Buffer(static_cast<int64_t>(size));
      Inflate(contents, room.data(), size);
      contents = {reinterpret_cast<const char*>(room.data()), size};
    }
    Require(crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), size) == info.crc,
            "it is damaged: its checksum does not match");
    return contents;
  }

 private:
  static uLong Read(void* self, void* /*stream*/, void* into, uLong count) {
    Unzipper& zip = *static_cast<Unzipper*>(self);
    if (zip.at_ >= zip.bytes_.size()) return 0;
    count = zip.bytes_.copy(static_cast<char*>(into), count, zip.at_);
    zip.at_ += count;
    return count;
  }

  static long Seek(void* self, void* /*stream*/, ZPOS64_T offset, int origin) {
    Unzipper& zip = *static_cast<Unzipper*>(self);
    if (offset == UINT32_MAX) {
      zip.correction_ = zip.wide_offset_ - offset;
      offset = zip.wide_offset_;
    }
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += zip.at_;
    if (origin == ZLIB_FILEFUNC_SEEK_END) offset += zip.bytes_.size();
    zip.at_ = offset;
    return 0;
  }

  static void Check(int status, const char* complaint) {
    if (status == UNZ_INTERNALERROR) throw std::bad_alloc();
    Require(status == UNZ_OK, complaint);
  }

  // Debian 12's minizip misses ZIP64's sizes and offsets on 64-bit machines, and leaves UINT32_MAX
  // in their place. This mends the sizes, and Seek the offset.
  static void Widen(Member& member, std::string_view extra) {
    for (ByteReader fields(extra); fields.remaining() >= 4;) {
      const bool is_zip64 = fields.Read<uint16_t>("an extra field") == 1;
      ByteReader field(fields.Take(fields.Read<uint16_t>("an extra field"), "an extra field"));
      if (!is_zip64) continue;
      for (auto* size : {&member.info.uncompressed_size, &member.info.compressed_size}) {
        if (*size == UINT32_MAX) *size = field.Read<uint64_t>("a size");
      }
      if (field.remaining() >= 8) member.wide_offset = field.Read<uint64_t>("an offset");
    }
  }

  // The entry that minizip is at.
  Member Describe() {
    Member member{.name = {}, .info = {}, .entry = {}, .wide_offset = UINT32_MAX};
    std::string extra;
    for (int pass = 0; pass < 2; ++pass) {  // The first learns the lengths.
      member.name.resize(member.info.size_filename);
      extra.resize(member.info.size_file_extra);
      Check(unzGetCurrentFileInfo64(zip_.get(), &member.info, member.name.data(),
                                    member.name.size(), extra.data(), extra.size(), nullptr, 0),
            "the ZIP archive is damaged: its directory is cut short");
    }
    unzGetFilePos64(zip_.get(), &member.entry);
    Widen(member, extra);
    return member;
  }

  // In place, where minizip would copy, and would stop after 4 GiB.
  std::string_view FindPacked(const Member& member) {
    Check(unzGoToFilePos64(zip_.get(), &member.entry), "it is damaged: its entry is unreadable");
    wide_offset_ = member.wide_offset;
    correction_ = 0;
    const int status = unzOpenCurrentFile2(zip_.get(), nullptr, nullptr, /*raw=*/1);
    wide_offset_ = UINT32_MAX;
    Check(status, "it is damaged: its header differs from the directory");
    ByteReader reader(bytes_);
    reader.Take(unzGetCurrentFileZStreamPos64(zip_.get()) + correction_, "what comes before it");
    return reader.Take(member.info.compressed_size, "its data");
  }

  static void Inflate(std::string_view packed, std::byte* target, uint64_t size) {
    z_stream stream{};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
    const absl::Cleanup release = [&] { inflateEnd(&stream); };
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

  std::string_view bytes_;
  ZPOS64_T at_ = 0;
  uint64_t wide_offset_ = UINT32_MAX;  // Of the member that is being opened.
  uint64_t correction_ = 0;            // What Seek has added to that member's offset.
  std::unique_ptr<void, int (*)(unzFile)> zip_{nullptr, unzClose};  // Null if it is empty.
};

// The arrays that the members make up. Thread-compatible.
class Archive {
 public:
  explicit Archive(std::string_view bytes) : zip_(bytes), members_(zip_.List()) {
    for (const Unzipper::Member& member : members_) by_name_[member.name] = &member;
  }

  std::vector<Value> ReadAll() {
    std::vector<Value> arrays;
    for (const Unzipper::Member& member : members_) {
      if (by_name_[member.name] != &member || IsLitter(member.name)) continue;
      Require(member.name.ends_with(kSuffix), "expected a ZIP archive of .npy files, but it holds ",
              Quoted(member.name), " (does it need to be unpacked first?)");
      const std::string folder = member.name.substr(0, member.name.rfind('/'));
      if (member.name.ends_with(kFormatMember)) {
        arrays.push_back(WithContext([&] { return Str("sparse array ", Quoted(folder)); },
                                     [&] { return ReadSparse(folder); }));
        arrays.back().name = folder;
      } else if (!by_name_.contains(Str(folder, kFormatMember))) {
        arrays.push_back(Read(member.name, ReadNpy));
        arrays.back().name = member.name.substr(0, member.name.size() - kSuffix.size());
      }
    }
    return arrays;
  }

 private:
  // What archivers add when people pack the members anew.
  static bool IsLitter(std::string_view name) {
    return name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
  }

  template <typename Result>
  Result Read(std::string_view name, Result (*parse)(std::string_view)) {
    const auto member = by_name_.find(name);
    Require(member != by_name_.end(), "member ", Quoted(name), " is missing");
    Buffer room;
    return WithContext([&] { return Str("member ", Quoted(name)); },
                       [&] { return parse(zip_.Unpack(*member->second, room)); });
  }

  Value ReadSparse(const std::string& folder) {
    const auto indices = [&](const char* part) { return ToIndices(Read(folder + part, ReadNpy)); };
    // MXNet writes a header for it that is no valid dict.
    const auto format = Read<std::string>(
        Str(folder, kFormatMember), [](std::string_view f) { return std::string(NpyPayload(f)); });
    Require(format == "csr" || format == "row_sparse", "its format is ", Quoted(format),
            ", but must be csr or row_sparse");
    const Value stored = Read(folder + "/data.npy", ReadNpy);
    Value dense{Shape(indices("/shape.npy")), stored.dtype};
    dense.shape.CheckLimits();
    Require(dense.shape.is_known(), "its shape is ", dense.shape);
    const std::string_view elements(reinterpret_cast<const char*>(stored.constant->bytes.data()),
                                    stored.bytes());
    dense.constant = format == "csr" ? densifier_.Csr(dense, elements, indices("/indptr.npy"),
                                                      indices("/indices.npy"))
                                     : densifier_.Rows(dense, elements, indices("/indices.npy"));
    return dense;
  }

  Densifier densifier_;
  Unzipper zip_;
  std::vector<Unzipper::Member> members_;
  HashMap<std::string_view, const Unzipper::Member*> by_name_;  // The last of each name.
};

}  // namespace

std::vector<Value> ReadNpz(std::string_view bytes) {
  std::vector<Value> arrays = Archive(bytes).ReadAll();
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i].name != Str("arr_", i)) return arrays;
  }
  for (Value& array : arrays) array.name.clear();
  return arrays;
}

}  // namespace opreg
