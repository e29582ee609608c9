// What only a caller in C can do, and the calls of DJL and mxnet-cpp that Python never makes.
#include <gmock/gmock.h>

#include "capi/client.h"
#include "mxnet/client.h"

namespace opreg::test::mx {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(MxnetApi, BadHandlesAndArgumentsAreErrors) {
  const Owned array = Array({2}, {1, 2});
  void* out = nullptr;
  EXPECT_THAT(MXSymbolCopy(array.get(), &out), FailsWith("not that of a symbol"));
  EXPECT_THAT(MXExecutorForward(nullptr, 0), FailsWith("is NULL"));
  EXPECT_THAT(MXNDArrayAt64(array.get(), INT64_MAX, &out), FailsWith("out of range"));
  EXPECT_THAT(MXNDArraySlice(array.get(), 0, 1, nullptr), FailsWith("'out' is NULL"));
  EXPECT_THAT(MXNDArraySyncCopyFromCPU(array.get(), &out, 3), FailsWith("2 elements"));
  EXPECT_THAT(MXNDArrayLoadFromRawBytes("\xc9\xfa\x93\xf9", 4, &out), FailsWith("truncated"));
  const int64_t huge[] = {INT32_MAX, INT32_MAX, INT32_MAX};
  EXPECT_THAT(MXNDArrayCreateEx64(huge, 3, 1, 0, 0, 0, &out), FailsWith("limit"));
  EXPECT_THAT(MXNDArrayCreateEx64(huge, -1, 1, 0, 0, 0, &out), FailsWith("negative"));
  EXPECT_THAT(MXNDArrayCreateEx64(huge, 1, 4, 0, 0, 0, &out), FailsWith("dev_type is 4"));
  ASSERT_THAT(MXNDArrayCreateNone(&out), Succeeds());
  ASSERT_THAT(MXNDArrayFree(out), Succeeds());
  EXPECT_THAT(MXNDArrayWaitToRead(out), FailsWith("it was freed"));
  EXPECT_THAT(
      [&] {
        Invoke("relu", {array, array});
      },
      ThrowsMessage<Error>(HasSubstr("operator relu: it needs 1 inputs, but has 2")));
}

TEST(MxnetApi, ARefusedCallLeavesTheModeAsItWas) {
  EXPECT_THAT(MXAutogradSetIsTraining(1, nullptr), FailsWith("'prev' is NULL"));
  bool is_training = true;
  ASSERT_THAT(MXAutogradIsTraining(&is_training), Succeeds());
  EXPECT_FALSE(is_training);
}

TEST(MxnetApi, AnArrayOfNoneTakesTheFirstOutputThatIsWrittenToIt) {
  void* handle = nullptr;
  ASSERT_THAT(MXNDArrayCreateNone(&handle), Succeeds());
  const Owned out(handle, MXNDArrayFree);
  EXPECT_THAT([&] { Invoke("relu", {out}); },
              ThrowsMessage<Error>(HasSubstr("the array is empty")));
  Invoke("negative", {Array({2}, {1, 2})}, {}, out);
  EXPECT_THAT(Read(out), ElementsAre(-1, -2));
  EXPECT_THAT([&] { Invoke("negative", {Array({1}, {1})}, {}, out); },
              ThrowsMessage<Error>(HasSubstr("(2)")));
  EXPECT_THAT(Read(out), ElementsAre(-1, -2));
}

TEST(MxnetApi, SetValueFillsAView) {
  uint32_t count = 0;
  void** creators = nullptr;
  ASSERT_THAT(MXSymbolListAtomicSymbolCreators(&count, &creators), Succeeds());
  const Owned array = Array({2, 2}, {1, 2, 3, 4});
  Invoke("_set_value", {}, {{"src", "7"}}, Row(array, 1));
  EXPECT_THAT(Read(array), ElementsAre(1, 2, 7, 7));
}

TEST(MxnetApi, AWriteThroughAPointerToAWeightIsSeen) {
  const Owned weight = Array({2, 2}, {1, 0, 0, 1});
  const Owned executor = Bind(DenseLayer(), {Array({1, 2}, {1, 2}), weight});
  EXPECT_THAT(Read(Forward(executor)), ElementsAre(1, 2));
  void* elements = nullptr;
  ASSERT_THAT(MXNDArrayGetData(weight.get(), &elements), Succeeds());
  for (int i = 0; i < 100; ++i) {
    static_cast<float*>(elements)[0] = static_cast<float>(i);
    ASSERT_THAT(Read(Forward(executor)), ElementsAre(i, 2));
  }
  Invoke("_copyto", {Array({2, 2}, {5, 0, 0, 1})}, {}, weight);
  EXPECT_EQ(static_cast<float*>(elements)[0], 5);
}

TEST(MxnetApi, ShapesAreInferredInSixtyFourBitsAndInNumpyMode) {
  int previous = 0;
  ASSERT_THAT(MXSetIsNumpyShape(1, &previous), Succeeds());
  const char* key = "data";
  const int64_t bounds[] = {0, 2};
  const int64_t extents[] = {-1, 5};
  size_t sizes[3] = {};
  const int* ranks[3] = {};
  const int64_t** shapes[3] = {};
  int complete = 1;
  ASSERT_THAT(MXSymbolInferShapeEx64(DenseLayer().get(), 1, &key, bounds, extents, &sizes[0],
                                     &ranks[0], &shapes[0], &sizes[1], &ranks[1], &shapes[1],
                                     &sizes[2], &ranks[2], &shapes[2], &complete),
              Succeeds());
  EXPECT_EQ(complete, 0);
  EXPECT_THAT(sizes, ElementsAre(2, 1, 0));
  EXPECT_THAT(Extents(shapes[0][1], shapes[0][1] + ranks[0][1]), ElementsAre(2, 5));
  EXPECT_THAT(Extents(shapes[1][0], shapes[1][0] + ranks[1][0]), ElementsAre(-1, 2));
  EXPECT_THAT(ShapeOf(Row(Array({2}, {1, 2}), 1)), ElementsAre());
  EXPECT_THAT(MXSetIsNumpyShape(previous, &previous), Succeeds());
}

TEST(MxnetApi, ALongChainOfSymbolsNeedsNoDeepStack) {
  Owned chain = Variable("data");
  for (int i = 0; i < 100'000; ++i) chain = Compose("negative", "n", {chain});
  void* copy = nullptr;
  ASSERT_THAT(MXSymbolCopy(chain.get(), &copy), Succeeds());
  uint32_t count = 0;
  const char** names = nullptr;
  ASSERT_THAT(MXSymbolListArguments(copy, &count, &names), Succeeds());
  EXPECT_EQ(count, 1U);
  EXPECT_THAT(MXSymbolFree(copy), Succeeds());
}

}  // namespace
}  // namespace opreg::test::mx
