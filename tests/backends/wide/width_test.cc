#include <gtest/gtest.h>

#include "backends/cpu/simd/routines.h"

namespace opreg::test {
namespace {

TEST(WideRoutines, TakeThePlaceOfTheLibrarysOwn) { EXPECT_EQ(cpu::ChooseGemmRoutines().lanes, 16); }

}  // namespace
}  // namespace opreg::test
