// The fuzz targets without libFuzzer, for any compiler.
#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "opreg/error.h"
#include "targets.h"

namespace opreg::fuzz {

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

namespace {

class Fuzz : public testing::TestWithParam<Target> {};

// A target that refused its own seeds would explore nothing but error messages.
TEST_P(Fuzz, AcceptsItsSeedsAndSurvivesSmallChangesToThem) {
  const Seeds seeds = GetParam().list_seeds();
  size_t accepted = 0;
  for (std::string seed : seeds) {
    accepted += GetParam().Try(seed) ? 1 : 0;
    std::minstd_rand random(std::hash<std::string>()(seed));
    const size_t start = seed.find('\n') + 1;
    for (int i = 0; i < 8; ++i) seed += static_cast<char>(random());
    seed[start + random() % (seed.size() - start)] = static_cast<char>(random());
    EXPECT_NO_THROW(GetParam().Try(seed)) << testing::PrintToString(seed);
  }
  EXPECT_GT(accepted, seeds.size() * 95 / 100);
}

// Each file in findings/TARGET once broke something, and is named after it.
TEST_P(Fuzz, SurvivesWhatItOnceFound) {
  std::error_code no_findings;
  const std::string folder = Str("../fuzz/findings/", GetParam().name);
  for (const auto& entry : std::filesystem::directory_iterator(folder, no_findings)) {
    EXPECT_NO_THROW(GetParam().Try(test::ReadFile(entry.path()))) << entry.path();
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, Fuzz, testing::ValuesIn(Targets()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace opreg::fuzz
