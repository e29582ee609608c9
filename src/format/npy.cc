#include "format/npy.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/text.h"
#include "format/byte_reader.h"
#include "format/file_kind.h"
#include "graph/attr_text.h"

namespace opreg {
namespace {

constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"f2", DType::kFloat16}, {"f4", DType::kFloat32}, {"f8", DType::kFloat64}, {"i1", DType::kInt8},
    {"i4", DType::kInt32},   {"i8", DType::kInt64},   {"u1", DType::kUint8},   {"b1", DType::kBool},
};

// The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
std::string_view TakeHeader(ByteReader& reader, std::string_view file) {
  if (!MayBe(kNpyMagic, file)) {
    Fail("expected a NumPy array, but found ", RecognizeFile(file));
  }
  reader.Take(kNpyMagic.size(), "the signature");
  const int version = reader.Read<uint16_t>("the version") & 0xff;
  Require(version >= 1 && version <= 3, "expected NPY version 1 to 3, but found ", version);
  const uint32_t length = version == 1 ? reader.Read<uint16_t>("the length of the header")
                                       : reader.Read<uint32_t>("the length of the header");
  return reader.Take(length, "the header");
}

// The header from the value of `key` onwards.
std::string_view ValueOf(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  Require(colon != std::string_view::npos, "the header lacks '", key, "': ", Quoted(header));
  return Trim(header.substr(colon + 1));
}

Shape ParseShape(std::string_view text) {
  const size_t close = text.find(')');
  Require(text.starts_with('(') && close != std::string_view::npos, "expected a shape, but found ",
          Quoted(text));
  text = text.substr(0, close + 1);
  const std::optional<std::vector<int64_t>> extents = ParseIntegers(text);
  Require(
      extents && std::none_of(extents->begin(), extents->end(), [](int64_t n) { return n < 0; }),
      "expected an extent for each axis, but found ", Quoted(text));
  Shape shape(*extents);
  shape.CheckLimits();
  return shape;
}

struct ElementType {
  DType dtype;
  bool big_endian;
};

ElementType ParseDescr(std::string_view text) {
  if (text.starts_with("[('bfloat16', '<u2')]")) return {DType::kBfloat16, false};
  for (const auto& [code, dtype] : kTypeCodes) {
    if (text.size() >= 5 && text.substr(2, 2) == code && text[4] == text[0]) {
      return {dtype, text[1] == '>'};
    }
  }
  Fail("the element type ", Quoted(text.substr(0, text.find(','))),
       " is not supported; expected float16, float32, float64, int8, uint8, int32, int64 or bool");
}

// In Fortran order the first axis varies fastest.
void CopyFromFortranOrder(std::string_view from, const Shape& shape, int64_t width, std::byte* to) {
  int64_t strides[kMaxRank];
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] = shape.size(0, axis);
  const int64_t count = shape.size();
  for (int64_t i = 0; i < count; ++i) {
    int64_t source = 0;
    int64_t rest = i;
    for (int axis = shape.rank() - 1; axis >= 0; rest /= shape[axis--]) {
      source += rest % shape[axis] * strides[axis];
    }
    std::memcpy(to + i * width, &from[source * width], width);
  }
}

}  // namespace

Value ReadNpy(std::string_view bytes) {
  ByteReader reader(bytes);
  const std::string_view header = TakeHeader(reader, bytes);
  const ElementType type = ParseDescr(ValueOf(header, "descr"));
  Value array{ParseShape(ValueOf(header, "shape")), type.dtype};
  const std::string_view stored = reader.Take(array.bytes(), "the data");

  Buffer elements(array.bytes());
  const int64_t width = WidthOf(array.dtype);
  if (ValueOf(header, "fortran_order").starts_with("True")) {
    CopyFromFortranOrder(stored, array.shape, width, elements.data());
  } else if (!stored.empty()) {
    std::memcpy(elements.data(), stored.data(), stored.size());
  }
  for (int64_t at = 0; type.big_endian && at < std::ssize(stored); at += width) {
    std::reverse(elements.data() + at, elements.data() + at + width);
  }
  array.constant = std::make_shared<Constant>(Constant{std::move(elements), Digest::Unique()});
  return array;
}

std::string_view NpyPayload(std::string_view bytes) {
  ByteReader reader(bytes);
  TakeHeader(reader, bytes);
  return reader.Take(reader.remaining(), "the data");
}

}  // namespace opreg
