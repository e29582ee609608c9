// The arrays of MXNet's c_api.h, on a GPU.
#include "cuda/gpu.h"
#include "mxnet/client.h"

namespace opreg::test::mx {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Nothing may stay on a device after a test, and imperative calls keep their plans.
class GpuArrays : public testing::Test {
  void TearDown() override {
    for (int gpu = 0; gpu < CountGpus(); ++gpu) Ok(MXStorageEmptyCache(2, gpu));
  }
};

Where LastGpu() { return {2, CountGpus() - 1}; }

bool IsOnLastGpu(const Owned& array) {
  Where where;
  Ok(MXNDArrayGetContext(array.get(), &where.type, &where.id));
  return where.type == LastGpu().type && where.id == LastGpu().id;
}

TEST_F(GpuArrays, OperatorsLeaveTheirOutputsThereAndWriteThroughViews) {
  const Owned array = Array({2, 2}, {1, -2, 3, -4}, LastGpu());
  const Owned rectified = Invoke("relu", {array});
  EXPECT_TRUE(IsOnLastGpu(rectified));
  EXPECT_THAT(Read(rectified), ElementsAre(1, 0, 3, 0));
  Invoke("negative", {Row(array, 0)}, {}, Row(array, 1));
  EXPECT_THAT(Read(array), ElementsAre(1, -2, -1, 2));

  const Owned ones = Invoke("_ones", {}, {{"shape", "2"}, {"ctx", Str("gpu(", LastGpu().id, ")")}});
  EXPECT_TRUE(IsOnLastGpu(ones));
  EXPECT_THAT(Read(ones), ElementsAre(1, 1));

  const Owned kept = Invoke("_contrib_boolean_mask", {array, Array({2}, {0, 1}, LastGpu())});
  EXPECT_TRUE(IsOnLastGpu(kept));
  EXPECT_THAT(Read(kept), ElementsAre(-1, 2));
}

TEST_F(GpuArrays, OnlyACopyCrossesDevices) {
  const Owned on_host = Array({2}, {1, 2});
  const Owned on_first = Invoke("_copyto", {on_host}, {}, Array({2}, {0, 0}, {2, 0}));
  const Owned on_last = Invoke("_copyto", {on_first}, {}, Array({2}, {0, 0}, LastGpu()));
  EXPECT_THAT(Read(Invoke("_copyto", {on_last}, {}, Array({2}, {0, 0}))), ElementsAre(1, 2));
  EXPECT_THAT(
      [&] {
        Invoke("elemwise_add", {on_host, on_last});
      },
      testing::ThrowsMessage<Error>(HasSubstr("must be on one device")));
}

TEST_F(GpuArrays, GraphsSeeEachWriteToAWeight) {
  const Owned data = Array({1, 2}, {1, 2}, LastGpu());
  const Owned weight = Array({2, 2}, {1, 0, 0, 1}, LastGpu());
  const Owned executor = Bind(DenseLayer(), {data, weight}, LastGpu());
  const Owned op = CachedOp(DenseLayer());
  for (int i = 0; i < 5; ++i) {
    Write(Row(weight, 0), {static_cast<float>(i), 0});
    EXPECT_THAT(Read(Forward(executor)), ElementsAre(i, 2));
    EXPECT_THAT(Read(Call(op, {data, weight})), ElementsAre(i, 2));
  }
  EXPECT_TRUE(IsOnLastGpu(Forward(executor)));
}

}  // namespace
}  // namespace opreg::test::mx
