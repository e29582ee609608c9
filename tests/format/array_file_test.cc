// Files of arrays, put together field by field for what no saved model has.
#include "format/array_file.h"

#include <gmock/gmock.h>
#include <zlib.h>

#include "opreg/error.h"
#include "support/net.h"

namespace opreg::test {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

template <typename T>
std::string Pack(std::initializer_list<std::type_identity_t<T>> numbers) {
  return {reinterpret_cast<const char*>(numbers.begin()), numbers.size() * sizeof(T)};
}
constexpr auto U16 = Pack<uint16_t>;
constexpr auto U32 = Pack<uint32_t>;
constexpr auto U64 = Pack<uint64_t>;
constexpr auto I64 = Pack<int64_t>;
constexpr auto F32 = Pack<float>;

constexpr uint32_t kV1 = 0xF993FAC8;
constexpr uint32_t kV2 = 0xF993FAC9;
constexpr uint32_t kV3 = 0xF993FACA;

std::string ShapeField(std::initializer_list<int64_t> extents) {
  return U32({static_cast<uint32_t>(extents.size())}) + I64(extents);
}
std::string OnGpu(uint32_t dtype = 0) { return U32({2, 3, dtype}); }
std::string ListOf(const std::string& record) { return U64({0x112, 0, 1}) + record + U64({0}); }

Tensor Only(const std::string& file) { return ReadArrays(file).at(0).second; }
std::string Refusal(const std::string& file) {
  return ErrorOf([&] { ReadArrayFile(file); });
}

TEST(ArrayFile, ReadsEachLayoutOfARecord) {
  const std::string rest = OnGpu() + F32({1, 2});
  for (const std::string& start :
       {U32({2, 1, 2}), U32({kV1}) + ShapeField({1, 2}), U32({kV2, 0}) + ShapeField({1, 2}),
        U32({kV3, 0}) + ShapeField({1, 2})}) {
    EXPECT_EQ(Only(ListOf(start + rest) + "trailing"), Tensor::Of({1, 2}, {1, 2}));
  }
}

TEST(ArrayFile, TellsScalarsAndEmptyArraysFromNone) {
  EXPECT_EQ(Only(ListOf(U32({kV3, 0, 0}) + OnGpu() + F32({7}))), Tensor::Of({}, {7}));
  EXPECT_EQ(Only(ListOf(U32({kV3, 0}) + ShapeField({0, 3}) + OnGpu())), Tensor::Of({0, 3}, {}));
  for (const std::string& none : {U32({0}), U32({kV1, 0}), U32({kV2, 0, 0}),
                                  U32({kV3, 0, UINT32_MAX}), U32({kV3, 0}) + ShapeField({2, -1})}) {
    EXPECT_EQ(ReadArrayFile(ListOf(none)).at(0).constant, nullptr);
  }
}

TEST(ArrayFile, ChecksCountsBeforeItAllocates) {
  EXPECT_THAT(Refusal(U64({0x112, 0, UINT64_MAX})), HasSubstr("limit"));
  EXPECT_THAT(Refusal(ListOf(U32({kV2, 0}) + ShapeField({1 << 30, 8}) + OnGpu())),
              HasSubstr("truncated"));
  EXPECT_THAT(Refusal(ListOf(U32({kV2, 0}) + ShapeField({1 << 30, 1 << 30}))), HasSubstr("limit"));
  EXPECT_THAT(Refusal(ListOf(U32({kV2, 0}) + ShapeField({-5}))), HasSubstr("negative"));
  EXPECT_THAT(Refusal(ListOf(U32({kV2, 3}))), HasSubstr("storage type 3"));
  EXPECT_THAT(Refusal(ListOf(U32({1, 1}) + OnGpu(9))), HasSubstr("dtype 9"));
  EXPECT_THAT(Refusal(U64({0x112, 0, 1}) + U32({0}) + U64({2})), HasSubstr("2 names"));
  EXPECT_THAT(Refusal(U64({0x112, 0, 1}) + U32({0}) + U64({1, UINT64_MAX})),
              HasSubstr("truncated"));
}

std::string RowSparse(int64_t recorded_rows, int64_t row) {
  return ListOf(U32({kV2, 1}) + ShapeField({recorded_rows, 2}) + ShapeField({3, 2}) + OnGpu() +
                U32({6}) + ShapeField({1}) + F32({4, 5}) + I64({row}));
}

std::string Csr(std::initializer_list<int64_t> row_starts, int64_t column) {
  return ListOf(U32({kV2, 2}) + ShapeField({2}) + ShapeField({2, 2}) + OnGpu() + U32({6}) +
                ShapeField({3}) + U32({6}) + ShapeField({2}) + F32({4, 5}) + I64(row_starts) +
                I64({1, column}));
}

TEST(ArrayFile, MakesSparseArraysDense) {
  EXPECT_EQ(Only(RowSparse(1, 2)), Tensor::Of({3, 2}, {0, 0, 0, 0, 4, 5}));
  EXPECT_EQ(Only(RowSparse(0, 1)), Tensor::Of({3, 2}, {0, 0, 4, 5, 0, 0}));  // Saved too early.
  EXPECT_EQ(Only(Csr({0, 1, 2}, 0)), Tensor::Of({2, 2}, {0, 4, 5, 0}));
}

TEST(ArrayFile, LimitsTheDenseSizeOfAllSparseArraysTogether) {
  const auto zeros = [](int64_t rows) {
    return U32({kV2, 1}) + ShapeField({0, 1024}) + ShapeField({rows, 1024}) + OnGpu() + U32({6}) +
           ShapeField({0});
  };
  EXPECT_THAT(Refusal(U64({0x112, 0, 2}) + zeros(1) + zeros(kMaxPlanBytes / 4096) + U64({0})),
              AllOf(HasSubstr("array 2 of 2"), HasSubstr("made dense")));
}

TEST(ArrayFile, ChecksSparseIndices) {
  EXPECT_THAT(Refusal(RowSparse(1, 3)), HasSubstr("row 3 is outside"));
  EXPECT_THAT(Refusal(RowSparse(1, -1)), HasSubstr("row -1 is outside"));
  EXPECT_THAT(Refusal(Csr({0, 1, 2}, 2)), HasSubstr("column 2 is outside"));
  EXPECT_THAT(Refusal(Csr({0, 9, 2}, 0)), HasSubstr("row pointers"));
}

std::string Npy(const std::string& descr, const std::string& shape, const std::string& data,
                bool fortran = false, uint16_t version = 1) {
  const std::string header =
      Str("{'descr': ", descr, ", 'fortran_order': ", fortran ? "True" : "False",
          ", 'shape': ", shape, ", }  \n");
  const auto size = static_cast<uint16_t>(header.size());
  return "\x93NUMPY" + U16({version}) + (version == 1 ? U16({size}) : U32({size})) + header + data;
}

TEST(Npy, ReadsEachVersionOrderAndType) {
  for (const uint16_t version : {1, 2, 3}) {
    EXPECT_EQ(Only(Npy("'<f4'", "(2L,)", F32({1, 2}), false, version)), Tensor::Of({2}, {1, 2}));
  }
  EXPECT_EQ(Only(Npy("'|u1'", "(2, 1, 3)", "\1\4\2\5\3\6", true)),
            Tensor::Of({2, 1, 3}, {1, 2, 3, 4, 5, 6}, DType::kUint8));
  EXPECT_EQ(Only(Npy("'>i4'", "()", "\0\0\1\2"s)), Tensor::Of({}, {258}, DType::kInt32));
  EXPECT_EQ(Only(Npy("[('bfloat16', '<u2')]", "(1,)", U16({0x3fc0}))),
            Tensor::Of({1}, {1.5}, DType::kBfloat16));
  EXPECT_EQ(Only(Npy("'<f8'", "(0, 2)", "", true)), Tensor::Of({0, 2}, {}, DType::kFloat64));
}

TEST(Npy, SaysWhatIsWrong) {
  EXPECT_THAT(Refusal(Npy("'|O'", "(1,)", "")), HasSubstr("not supported"));
  EXPECT_THAT(Refusal(Npy("'<f16'", "(1,)", "")), HasSubstr("<f16"));
  EXPECT_THAT(Refusal(Npy("'<f4'", "(2, -1)", "")), HasSubstr("expected an extent"));
  EXPECT_THAT(Refusal(Npy("'<f4'", "(99999999999999999999,)", "")), HasSubstr("an extent"));
  EXPECT_THAT(Refusal(Npy("'<f4'", "(2,)", F32({1}))), HasSubstr("truncated"));
  EXPECT_THAT(Refusal(Npy("'<f4'", "(1,)", F32({1}), false, 4)), HasSubstr("version"));
}

std::string Deflate(const std::string& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string wrapped(size, '\0');
  compress(reinterpret_cast<Bytef*>(wrapped.data()), &size,
           reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return wrapped.substr(2, size - 6);  // Without zlib's own header and checksum.
}

using Members = std::vector<std::pair<std::string, std::string>>;

std::string Zip(const Members& members, uint16_t method = 0, bool zip64 = false) {
  const auto narrow = [&](uint64_t number) {
    return Pack<uint32_t>({zip64 ? UINT32_MAX : uint32_t(number)});
  };
  std::string file;
  std::string directory;
  for (const auto& [name, bytes] : members) {
    const std::string packed = method == Z_DEFLATED ? Deflate(bytes) : bytes;
    const uint32_t checksum =
        crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    const std::string extra =
        zip64 ? U16({0x7875, 0, 1, 24}) + U64({bytes.size(), packed.size(), file.size()}) : "";
    const auto name_size = static_cast<uint16_t>(name.size());
    directory += Str("PK\1\2", U16({45, 45, 8, method, 0, 0}), U32({checksum}),
                     narrow(packed.size()), narrow(bytes.size()),
                     U16({name_size, static_cast<uint16_t>(extra.size()), 0, 0, 0, 0, 0}),
                     narrow(file.size()), name, extra);
    file += Str("PK\3\4", U16({45, 8, method, 0, 0}), U32({0, 0, 0}), U16({name_size, 0}), name,
                packed);
  }
  const size_t start = file.size();
  file += directory;
  if (zip64) {
    file += Str("PK\6\6", U64({44}), U32({0, 0, 0}),
                U64({members.size(), members.size(), directory.size(), start}), "PK\6\7", U32({0}),
                U64({file.size()}), U32({1}));
  }
  const uint16_t count = zip64 ? UINT16_MAX : members.size();
  return Str(file, "PK\5\6", U16({0, 0, count, count}), narrow(directory.size()), narrow(start),
             U16({2}), "hi");
}

std::string One(float element) { return Npy("'<f4'", "(1,)", F32({element})); }

TEST(Npz, ReadsStoredDeflatedAndZip64Members) {
  const Members members = {{"arg:a/b.npy", One(1)}, {"__MACOSX/._c.npy", "x"}, {"c.npy", One(2)}};
  for (const uint16_t method : {0, Z_DEFLATED}) {
    for (const bool zip64 : {false, true}) {
      EXPECT_THAT(
          ReadArrays(Zip(members, method, zip64)),
          ElementsAre(Pair("arg:a/b", Tensor::Of({1}, {1})), Pair("c", Tensor::Of({1}, {2}))));
    }
  }
  for (const bool zip64 : {false, true}) EXPECT_THAT(ReadArrays(Zip({}, 0, zip64)), IsEmpty());
}

TEST(Npz, WhatFollowsTheArchiveIsIgnored) {
  EXPECT_EQ(Only(Zip({{"a.npy", One(1)}}) + std::string(100'000, '\0')), Tensor::Of({1}, {1}));
}

TEST(Npz, TheLastMemberOfANameCounts) {
  EXPECT_THAT(ReadArrays(Zip({{"a.npy", One(1)}, {"a.npy", One(2)}})),
              ElementsAre(Pair("a", Tensor::Of({1}, {2}))));
}

TEST(Npz, ChecksSizesBeforeItAllocates) {
  const std::string file = Zip({{"a.npy", One(1)}}, Z_DEFLATED, true);
  const auto with = [&](size_t offset, const std::string& bytes) {
    return Refusal(std::string(file).replace(offset, bytes.size(), bytes));
  };
  const size_t sizes = file.find(U16({1, 24})) + 4;  // Unpacked, then packed.
  EXPECT_THAT(with(sizes, U64({UINT64_MAX})), HasSubstr("more than the limit"));
  EXPECT_THAT(with(sizes, U64({1 << 30})), HasSubstr("cannot hold"));
  EXPECT_THAT(with(sizes, U64({1000})), HasSubstr("does not inflate"));
  EXPECT_THAT(with(sizes + 8, U64({UINT64_MAX})), HasSubstr("larger than itself"));
  EXPECT_THAT(with(file.find("PK\6\6") + 24, U64({1ULL << 40, 1ULL << 40})),
              HasSubstr("members; the limit"));
  EXPECT_THAT(with(file.find("PK\1\2") + 8, U16({9})), HasSubstr("encrypted"));
  EXPECT_THAT(with(file.find("PK\1\2") + 16, U32({0})), HasSubstr("checksum"));
}

TEST(Npz, AListHasNoNames) {
  EXPECT_THAT(ReadArrays(Zip({{"arr_0.npy", One(1)}, {"arr_1.npy", One(2)}})),
              ElementsAre(Pair("", Tensor::Of({1}, {1})), Pair("", Tensor::Of({1}, {2}))));
}

TEST(Npz, SaysWhatIsWrong) {
  EXPECT_THAT(Refusal(Zip({{"model-symbol.json", "{}"}})), HasSubstr("unpacked first"));
  EXPECT_THAT(Refusal(Zip({{"a.npy", One(1)}}, 12)), HasSubstr("compression method 12"));
  EXPECT_THAT(Refusal(Zip({{"w/format.npy", Npy("'|S3'", "()", "csr")}})),
              AllOf(HasSubstr("sparse array 'w'"), HasSubstr("'w/data.npy' is missing")));
}

TEST(Npz, ADamagedByteIsRefusedOrHarmless) {
  for (const uint16_t method : {0, Z_DEFLATED}) {
    const std::string file = Zip({{"a.npy", One(3)}}, method, true);
    for (size_t bit = 0; bit < 8 * file.size(); ++bit) {
      std::string damaged = file;
      damaged[bit / 8] ^= static_cast<char>(1 << bit % 8);
      std::vector<std::pair<std::string, Tensor>> arrays;
      ErrorOf([&] { arrays = ReadArrays(damaged); });
      for (const auto& array : arrays) EXPECT_EQ(array.second, Tensor::Of({1}, {3})) << bit;
    }
  }
}

}  // namespace
}  // namespace opreg::test
