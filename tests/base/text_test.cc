#include "base/text.h"

#include <gtest/gtest.h>

#include <string>

namespace opreg::test {
namespace {

TEST(Quoted, CutsALongTextBetweenCharacters) {
  const std::string face = "\xf0\x9f\x99\x82";
  for (size_t length = 197; length <= 200; ++length) {
    const std::string head(length, 'x');
    EXPECT_EQ(Quoted(head + face), Str("'", head, "...'"));
  }
  const std::string fits = std::string(196, 'x') + face;
  EXPECT_EQ(Quoted(fits), Str("'", fits, "'"));
  EXPECT_EQ(Quoted(fits + face), Str("'", fits, "...'"));
}

}  // namespace
}  // namespace opreg::test
