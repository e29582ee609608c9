// Runs the tests on the real module and a real GPU.
#include <cstdio>
#include <cstdlib>

#include "cuda/gpu.h"

// Only compute-sanitizer could tell.
std::vector<std::string> opreg::test::Misuses() { return {}; }

int main(int argc, char** argv) {
  // The new processes that some tests start inherit the variable, and must stay cold.
  if (std::getenv("OPREG_TEST_GPUS") == nullptr) {
    const std::string problem = opreg::test::ErrorOf([] { opreg::OpenGpu(0); });
    if (problem != "no error") {
      constexpr int kSkipped = 77;
      std::printf("Not run: %s\n", problem.c_str());
      return opreg::CountGpus() == 0 ? kSkipped : 1;
    }
    setenv("OPREG_TEST_GPUS", opreg::Str(opreg::CountGpus()).c_str(), 1);
  }
  setenv("OPREG_GPU_COLD_STARTS", "5", 0);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
