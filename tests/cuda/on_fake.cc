// The program that runs the tests of the GPU back end on the fake.
#include "cuda/on_fake.h"

#include <cstdlib>

namespace opreg::test {

std::vector<std::string> Misuses() { return fake_cuda::Violations(); }

void ExpectNothingLeft() {
  for (int device = 0; device < fake_cuda::kDevices; ++device) {
    const fake_cuda::Usage usage = UsageOf(device);
    EXPECT_EQ(usage.bytes + usage.pinned_bytes + usage.streams + usage.handles, 0) << device;
    EXPECT_EQ(usage.events + usage.graphs, 0) << device;
  }
  EXPECT_EQ(fake_cuda::LiveDescriptors(), 0);
}

namespace {

// After every test of this program.
class Inspector : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    EXPECT_THAT(Misuses(), IsEmpty());
    ExpectNothingLeft();
    fake_cuda::Reset();
  }
};

}  // namespace
}  // namespace opreg::test

int main(int argc, char** argv) {
  setenv("OPREG_CUDA_MODULE", OPREG_TEST_MODULE, 1);
  setenv("OPREG_TEST_GPUS", std::to_string(fake_cuda::kDevices).c_str(), 1);
  testing::InitGoogleMock(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new opreg::test::Inspector);
  return RUN_ALL_TESTS();
}
