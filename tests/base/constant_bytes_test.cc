#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

#include "opreg/buffer.h"

namespace opreg::test {
namespace {

class ConstantBytesTest : public testing::Test {
 protected:
  static constexpr int64_t kSize = 3 << 12;

  static Buffer Filled(int value) {
    Buffer buffer(kSize);
    std::fill_n(buffer.data(), kSize, static_cast<std::byte>(value));
    return buffer;
  }
  void Replace() {
    bytes.Replace({packed, [this](std::byte* to) {
                     ++decodings;
                     std::fill_n(to, kSize, std::byte{7});
                   }});
  }

  const ConstantBytes bytes = Filled(7);
  const ConstantPtr packed = std::make_shared<Constant>();
  std::atomic<int> decodings = 0;
};

TEST_F(ConstantBytesTest, StayOnlyWhileTheyAreBorrowed) {
  std::shared_ptr<const std::byte> before = bytes.Borrow();
  Replace();
  EXPECT_EQ(bytes.replacement(), packed.get());
  EXPECT_EQ(bytes.Borrow(), before);
  EXPECT_EQ(decodings, 0);
  before = nullptr;
  EXPECT_EQ(bytes.Borrow().get()[kSize - 1], std::byte{7});
  EXPECT_EQ(decodings, 1);
  EXPECT_EQ(bytes.size(), kSize);
}

TEST_F(ConstantBytesTest, StayForWhoeverHasAPlainPointer) {
  const std::byte* data = bytes.data();
  Replace();
  EXPECT_EQ(bytes.replacement(), nullptr);
  EXPECT_EQ(bytes.data(), data);
  EXPECT_EQ(data[kSize / 2], std::byte{7});
}

TEST_F(ConstantBytesTest, ComeBackAtOneAddressForAllThreads) {
  Replace();
  std::vector<const std::byte*> seen(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(seen.size());
    for (const std::byte*& data : seen) threads.emplace_back([&] { data = bytes.data(); });
  }
  EXPECT_EQ(seen, std::vector(4, bytes.data()));
  EXPECT_EQ(seen[0][kSize / 2], std::byte{7});
}

}  // namespace
}  // namespace opreg::test
