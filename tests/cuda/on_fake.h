// What the tests share that look inside the fake.
#ifndef OPREG_TESTS_CUDA_ON_FAKE_H_
#define OPREG_TESTS_CUDA_ON_FAKE_H_

#include "cuda/gpu.h"
#include "fake_cuda.h"
#include "opreg/model.h"

namespace opreg::test {

using fake_cuda::UsageOf;
using testing::HasSubstr;
using testing::IsEmpty;

void ExpectNothingLeft();  // On any device.

class GpuManners : public testing::Test {
 protected:
  testing::AssertionResult Works(Handle& handle) const {
    testing::AssertionResult result = AreClose(handle.Predict(), expected_);
    return result << " " << handle.error();
  }

  const Case case_ = ResidualNet();
  const std::vector<Tensor> expected_ = case_.RunOnCpu();
};

}  // namespace opreg::test

#endif  // OPREG_TESTS_CUDA_ON_FAKE_H_
