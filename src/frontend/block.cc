#include "frontend/block.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "base/pages.h"
#include "base/process_lock.h"
#include "opreg/device.h"

namespace opreg::frontend {
namespace {

// Blocks that wait to be reused. None is freed under the lock. Thread-safe.
class IdleBlocks {
 public:
  static constexpr int64_t kMostBytes = int64_t{64} << 20;

  std::unique_ptr<Block> Take(int64_t bytes, const Device* gpu) {
    const ProcessLock lock(LockId::kFrontEnd);
    for (size_t i = count_; i-- > 0;) {  // The latest may still be in the processor's cache.
      if (blocks_[i]->bytes == bytes && blocks_[i]->gpu.get() == gpu) return Remove(i);
    }
    return nullptr;
  }

  // The oldest make room for it.
  void Put(Block* block) noexcept {
    for (std::unique_ptr<Block> oldest;; oldest.reset()) {
      const ProcessLock lock(LockId::kFrontEnd);
      if (count_ < blocks_.size() && bytes_ + block->bytes <= kMostBytes) {
        blocks_[count_++] = block;
        bytes_ += block->bytes;
        return;
      }
      oldest = Remove(0);
    }
  }

  std::unique_ptr<Block> TakeAny() {
    const ProcessLock lock(LockId::kFrontEnd);
    return count_ > 0 ? Remove(0) : nullptr;
  }

 private:
  std::unique_ptr<Block> Remove(size_t index) {
    std::rotate(&blocks_[index], &blocks_[index] + 1, blocks_.data() + count_);
    bytes_ -= blocks_[--count_]->bytes;
    return std::unique_ptr<Block>(blocks_[count_]);
  }

  std::array<Block*, 64> blocks_ = {};  // From the oldest on.
  size_t count_ = 0;
  int64_t bytes_ = 0;
};

constinit IdleBlocks idle_blocks;
constinit std::atomic<uint64_t> versions_made = 0;  // It orders nothing.

std::unique_ptr<Block> NewBlock(int64_t bytes, std::shared_ptr<Device> gpu, bool zeroed) {
  auto block = std::make_unique<Block>(Block{.bytes = bytes, .gpu = std::move(gpu)});
  if (block->gpu) {
    block->other = block->gpu->Allocate(std::max<int64_t>(bytes, 1));
    block->data = block->other.get();
    if (zeroed) CopyTo(block->data, block->gpu.get(), {ZeroedBuffer(bytes).data(), bytes});
  } else {
    block->constant.bytes = zeroed ? ZeroedBuffer(bytes) : Buffer(bytes);
    block->data = block->constant.bytes.data();
  }
  return block;
}

}  // namespace

std::shared_ptr<Block> Block::Allocate(int64_t bytes, std::shared_ptr<Device> gpu, bool zeroed) {
  constexpr int64_t kLeastReusedOnHost = 32 << 10;  // malloc does as well below that.
  const bool is_reused = (gpu || bytes >= kLeastReusedOnHost) && bytes <= IdleBlocks::kMostBytes;
  std::unique_ptr<Block> block =
      is_reused && !zeroed ? idle_blocks.Take(bytes, gpu.get()) : nullptr;
  if (!block) block = NewBlock(bytes, std::move(gpu), zeroed);
  block->is_exposed = false;
  block->RenewVersion();
  if (!is_reused) return block;
  return {block.release(), [](Block* dropped) { idle_blocks.Put(dropped); }};
}

void Block::FreeIdle() {
  while (idle_blocks.TakeAny()) {
  }
}

std::shared_ptr<Block> Block::Borrow(std::shared_ptr<std::byte> memory, int64_t bytes,
                                     std::shared_ptr<Device> gpu) {
  return std::make_shared<Block>(
      Block{memory.get(), bytes, std::move(gpu), true, {}, std::move(memory)});
}

void Block::RenewVersion() {
  constant.id = {versions_made.fetch_add(1, std::memory_order_relaxed) + 1, 0};
}

void CopyTo(void* to, Device* to_gpu, const Source& from) {
  if (from.bytes == 0) return;
  Device* gpu = to_gpu != nullptr ? to_gpu : from.gpu;
  if (gpu == nullptr) {
    std::memmove(to, from.data, from.bytes);
  } else if (from.gpu != nullptr && from.gpu != gpu) {
    Buffer on_host(from.bytes);
    CopyTo(on_host.data(), nullptr, from);
    CopyTo(to, to_gpu, {on_host.data(), from.bytes});
  } else {
    const std::shared_ptr<Stream> stream = gpu->TakeStream();
    gpu->Use([&] {
      stream->Copy(to, from.data, from.bytes);
      stream->Wait();
    });
  }
}

}  // namespace opreg::frontend
