#include "format/npz.h"

#include <map>

#include "base/text.h"
#include "format/npy.h"
#include "format/sparse.h"
#include "format/zip.h"

namespace opreg {
namespace {

constexpr std::string_view kSuffix = ".npy";

// A sparse array is a folder with this member, and with data, indices, shape and perhaps indptr.
constexpr std::string_view kFormatMember = "/format.npy";

class Archive {
 public:
  explicit Archive(std::string_view bytes) : members_(ListZipMembers(bytes)) {
    for (const ZipMember& member : members_) by_name_[member.name] = &member;
  }

  std::vector<Value> ReadAll() {
    std::vector<Value> arrays;
    for (const ZipMember& member : members_) {
      if (by_name_.at(member.name) != &member || IsLitter(member.name)) continue;
      Require(member.name.ends_with(kSuffix), "expected a ZIP archive of .npy files, but it holds ",
              Quoted(member.name), " (does it need to be unpacked first?)");
      const std::string folder(member.name.substr(0, member.name.rfind('/')));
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
  Result Read(std::string_view name, Result (*parse)(std::string_view)) const {
    const auto member = by_name_.find(name);
    Require(member != by_name_.end(), "member ", Quoted(name), " is missing");
    Buffer room;
    return WithContext([&] { return Str("member ", Quoted(name)); },
                       [&] { return parse(member->second->Unpack(room)); });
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
  std::vector<ZipMember> members_;
  std::map<std::string_view, const ZipMember*> by_name_;  // The last of each name.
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
