#include "format/npz.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <memory>
#include <new>

#include "base/hash_map.h"
#include "base/text.h"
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
    Check(unzGoToFilePos64(zip_.get(), &member.entry), "it is damaged: its entry is unreadable");
    Check(unzOpenCurrentFile(zip_.get()), "it is damaged: its header differs from the directory");
    if (is_deflated) return Inflate(size, room);

    const uint64_t start = unzGetCurrentFileZStreamPos64(zip_.get());
    const std::string_view stored = bytes_.substr(std::min<uint64_t>(start, bytes_.size()), size);
    Require(stored.size() == size &&
                crc32_z(0, reinterpret_cast<const Bytef*>(stored.data()), size) == info.crc,
            kWrongChecksum);
    return stored;
  }

 private:
  static constexpr const char* kWrongChecksum = "it is damaged: its checksum does not match";

  static uLong Read(void* self, void* /*stream*/, void* into, uLong count) {
    Unzipper& zip = *static_cast<Unzipper*>(self);
    if (zip.at_ >= zip.bytes_.size()) return 0;
    count = zip.bytes_.copy(static_cast<char*>(into), count, zip.at_);
    zip.at_ += count;
    return count;
  }

  static long Seek(void* self, void* /*stream*/, ZPOS64_T offset, int origin) {
    Unzipper& zip = *static_cast<Unzipper*>(self);
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += zip.at_;
    if (origin == ZLIB_FILEFUNC_SEEK_END) offset += zip.bytes_.size();
    zip.at_ = offset;
    return 0;
  }

  static void Check(int status, const char* complaint) {
    if (status == UNZ_INTERNALERROR || status == Z_MEM_ERROR) throw std::bad_alloc();
    Require(status >= UNZ_OK, complaint);
  }

  Member Describe() {
    constexpr const char* kCutShort = "the ZIP archive is damaged: its directory is cut short";
    Member member{};
    const auto read = [&] {
      return unzGetCurrentFileInfo64(zip_.get(), &member.info, member.name.data(),
                                     member.name.size(), nullptr, 0, nullptr, 0);
    };
    Check(read(), kCutShort);
    member.name.resize(member.info.size_filename);
    Check(read(), kCutShort);
    unzGetFilePos64(zip_.get(), &member.entry);
    return member;
  }

  std::string_view Inflate(uint64_t size, Buffer& room) {
    constexpr const char* kBadStream = "it is damaged: it does not inflate to its recorded size";
    room = Buffer(static_cast<int64_t>(size));
    for (uint64_t done = 0; done < size;) {
      const int count = unzReadCurrentFile(zip_.get(), room.data() + done,
                                           std::min<uint64_t>(size - done, INT32_MAX));
      Check(count, kBadStream);
      Require(count > 0, kBadStream);
      done += count;
    }
    Check(unzCloseCurrentFile(zip_.get()), kWrongChecksum);
    return {reinterpret_cast<const char*>(room.data()), size};
  }

  std::string_view bytes_;
  ZPOS64_T at_ = 0;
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
