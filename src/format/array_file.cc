#include "format/array_file.h"

#include <algorithm>
#include <cstring>

#include "base/integers.h"
#include "base/text.h"
#include "format/byte_reader.h"
#include "format/file_kind.h"
#include "format/npy.h"
#include "format/npz.h"
#include "format/sparse.h"

namespace opreg {
namespace {

constexpr std::string_view kListMagic("\x12\x01\0\0\0\0\0\0", 8);

// The first word of an array. Before MXNet 0.11 it was the rank.
constexpr uint32_t kMagicV1 = 0xF993FAC8;
constexpr uint32_t kMagicV2 = 0xF993FAC9;  // Adds the storage type.
constexpr uint32_t kMagicV3 = 0xF993FACA;  // NumPy's shapes: rank 0 is a scalar.

enum Storage : int32_t { kDense, kRowSparse, kCsr };

template <typename Extent>
Shape ReadExtents(ByteReader& reader, int64_t rank) {
  if (rank == -1) return Shape::Unknown();
  Shape shape = Shape::OfRank(rank);
  for (int axis = 0; axis < rank; ++axis) shape[axis] = reader.Read<Extent>("an extent");
  shape.CheckLimits();
  return shape;
}

Shape ReadShape(ByteReader& reader) {
  return ReadExtents<int64_t>(reader, reader.Read<int32_t>("a rank"));
}

DType ReadDType(ByteReader& reader) {
  const auto code = reader.Read<int32_t>("a dtype");
  const std::optional<DType> dtype = DTypeFromCode(code);
  if (!dtype) Fail("dtype ", code, " is not supported");
  return *dtype;
}

std::vector<int64_t> ReadIndices(ByteReader& reader, Value array) {
  array.constant = CopyConstant(reader.Take(array.bytes(), "an index array"));
  return ToIndices(array);
}

ConstantPtr ReadSparse(ByteReader& reader, Densifier& densifier, const Value& dense,
                       int32_t storage) {
  std::vector<Value> indices(storage == kCsr ? 2 : 1);
  for (Value& index : indices) {
    index.dtype = ReadDType(reader);
    index.shape = ReadShape(reader);
    Require(index.shape.is_known() && index.shape.rank() == 1, "an index array has shape ",
            index.shape);
  }
  // The count comes from the last index array. The recorded shape of the values can be stale.
  const int64_t each = storage == kCsr ? 1 : dense.shape.size(1, dense.shape.rank());
  const std::string_view stored = reader.Take(
      CheckedProduct({indices.back().shape[0], each, WidthOf(dense.dtype)}), "its data");
  const std::vector<int64_t> first = ReadIndices(reader, indices[0]);
  return storage == kCsr ? densifier.Csr(dense, stored, first, ReadIndices(reader, indices[1]))
                         : densifier.Rows(dense, stored, first);
}

Value ReadArray(ByteReader& reader, Densifier& densifier) {
  const auto magic = reader.Read<uint32_t>("its header");
  int32_t storage = kDense;
  if (magic == kMagicV2 || magic == kMagicV3) storage = reader.Read<int32_t>("a storage type");
  Require(storage >= kDense && storage <= kCsr, "storage type ", storage, " is unknown");
  if (storage != kDense) ReadShape(reader);

  const bool has_magic = magic >= kMagicV1 && magic <= kMagicV3;
  Value array{has_magic ? ReadShape(reader) : ReadExtents<uint32_t>(reader, magic)};
  if (!array.shape.is_known() || (array.shape.rank() == 0 && magic != kMagicV3)) return {};
  reader.Take(8, "a device");
  array.dtype = ReadDType(reader);
  array.constant = storage == kDense ? CopyConstant(reader.Take(array.bytes(), "its data"))
                                     : ReadSparse(reader, densifier, array, storage);
  return array;
}

template <typename Number>
void PutNumber(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void PutArray(std::string& bytes, const Value& array, bool numpy_shapes) {
  const bool is_v3 = numpy_shapes || (array.constant && array.shape.rank() == 0);
  PutNumber(bytes, is_v3 ? kMagicV3 : kMagicV2);
  PutNumber(bytes, kDense);
  if (!array.constant) return PutNumber(bytes, int32_t{is_v3 ? -1 : 0});
  PutNumber(bytes, int32_t{array.shape.rank()});
  for (const int64_t extent : array.shape) PutNumber(bytes, extent);
  PutNumber(bytes, int32_t{1});  // The CPU,
  PutNumber(bytes, int32_t{0});  // and its index.
  PutNumber(bytes, static_cast<int32_t>(array.dtype));
  bytes.append(reinterpret_cast<const char*>(array.constant->bytes.data()), array.bytes());
}

}  // namespace

ConstantPtr CopyConstant(std::string_view bytes) {
  Buffer copy(std::ssize(bytes));
  if (!bytes.empty()) std::memcpy(copy.data(), bytes.data(), bytes.size());
  return std::make_shared<Constant>(Constant{std::move(copy), Digest::Unique()});
}

bool MayBeArrayFile(std::string_view bytes) {
  return MayBe(kZipMagic, bytes) || MayBe(kNpyMagic, bytes) || MayBe(kListMagic, bytes);
}

std::vector<Value> ReadArrayFile(std::string_view bytes) {
  if (MayBe(kZipMagic, bytes)) return ReadNpz(bytes);
  if (MayBe(kNpyMagic, bytes)) return {ReadNpy(bytes)};
  if (!MayBe(kListMagic, bytes)) {
    Fail("expected a list of arrays, but found ", RecognizeFile(bytes));
  }
  ByteReader reader(bytes);
  reader.Take(16, "the header");
  const auto count = reader.Read<uint64_t>("the number of arrays");
  Require(count <= kMaxNodes, "there are ", count, " arrays; the limit is ", kMaxNodes);
  Densifier densifier;
  std::vector<Value> arrays;
  while (arrays.size() < count) {
    arrays.push_back(WithContext([&] { return Str("array ", arrays.size() + 1, " of ", count); },
                                 [&] { return ReadArray(reader, densifier); }));
  }
  const auto names = reader.Read<uint64_t>("the number of names");
  Require(names == 0 || names == count, "there are ", count, " arrays, but ", names, " names");
  for (uint64_t i = 0; i < names; ++i) {
    arrays[i].name = reader.Take(reader.Read<uint64_t>("the length of a name"), "a name");
  }
  return arrays;
}

std::string WriteArrayFile(std::span<const Value> arrays, bool numpy_shapes) {
  std::string bytes(kListMagic);
  PutNumber(bytes, uint64_t{0});
  PutNumber(bytes, uint64_t{arrays.size()});
  for (const Value& array : arrays) PutArray(bytes, array, numpy_shapes);
  if (std::ranges::all_of(arrays, [](const Value& array) { return array.name.empty(); }))
    arrays = {};
  PutNumber(bytes, uint64_t{arrays.size()});
  for (const Value& array : arrays) {
    PutNumber(bytes, uint64_t{array.name.size()});
    bytes += array.name;
  }
  return bytes;
}

Value ReadBareArray(std::string_view bytes) {
  ByteReader reader(bytes);
  Densifier densifier;
  return ReadArray(reader, densifier);
}

std::string WriteBareArray(const Value& array, bool numpy_shapes) {
  std::string bytes;
  PutArray(bytes, array, numpy_shapes);
  return bytes;
}

}  // namespace opreg
