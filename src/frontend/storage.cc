#include "frontend/storage.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/zeroed_buffer.h"
#include "opreg/device.h"

namespace opreg::frontend {
namespace {

constinit std::atomic<uint64_t> versions_made = 0;

Digest NextVersion() { return {versions_made.fetch_add(1, std::memory_order_relaxed) + 1, 0}; }

uint64_t VisibleVersion(const Block& block) { return block.is_exposed ? 0 : block.version(); }

}  // namespace

std::shared_ptr<Block> Block::Allocate(int64_t bytes, std::shared_ptr<Device> gpu, bool zeroed) {
  auto block = std::make_shared<Block>(Block{.bytes = bytes, .gpu = std::move(gpu)});
  if (block->gpu) {
    block->other = block->gpu->Allocate(std::max<int64_t>(bytes, 1));
    block->data = block->other.get();
    if (zeroed) CopyTo(block->data, block->gpu.get(), {ZeroedBuffer(bytes).data(), bytes});
  } else {
    block->constant.bytes = zeroed ? ZeroedBuffer(bytes) : Buffer(bytes);
    block->data = block->constant.bytes.data();
  }
  block->constant.id = NextVersion();
  return block;
}

std::shared_ptr<Block> Block::Borrow(std::shared_ptr<std::byte> memory, int64_t bytes,
                                     std::shared_ptr<Device> gpu) {
  return std::make_shared<Block>(
      Block{memory.get(), bytes, std::move(gpu), true, {{}, NextVersion()}, std::move(memory)});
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

Storage::Storage(const std::shared_ptr<Block>& block)
    : block_(block), version_(VisibleVersion(*block)) {}

std::shared_ptr<const Block> Storage::Read() const {
  const std::lock_guard lock(mutex_);
  return block_.Load();
}

// The block itself if nobody else can see the write, or else a new one.
std::shared_ptr<Block> Storage::TakeForWriting(bool keeps_bytes) {
  std::shared_ptr<Block> block = block_.Load();
  // The copy acquires what each reader released when it let go. A look at the count does not.
  if (block.use_count() == 2 || block->is_exposed) return std::shared_ptr<Block>(block);
  std::shared_ptr<Block> own = Block::Allocate(block->bytes, block->gpu);
  if (keeps_bytes) CopyTo(own->data, own->gpu.get(), {block->data, block->bytes, block->gpu.get()});
  return own;
}

void Storage::Publish(std::shared_ptr<Block> block) {
  version_.store(VisibleVersion(*block), std::memory_order_relaxed);
  block_.Store(std::move(block));
}

void Storage::Write(int64_t offset, const Source& from) {
  const std::lock_guard lock(mutex_);
  const bool is_partial = from.bytes < block_.Load()->bytes;
  std::shared_ptr<Block> block = TakeForWriting(is_partial);
  if (!block->is_exposed) block->constant.id = NextVersion();
  Publish(block);  // First, since a copy that fails may have changed some bytes.
  CopyTo(block->data + offset, block->gpu.get(), from);
}

bool Storage::Share(const std::shared_ptr<const Block>& block) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<const Block> own = block_.Load();
  if (own->is_exposed || block->is_exposed || own->bytes != block->bytes ||
      own->gpu != block->gpu) {
    return false;
  }
  Publish(std::const_pointer_cast<Block>(block));
  return true;
}

std::shared_ptr<Block> Storage::Expose() {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Block> block = TakeForWriting(true);
  if (!block->is_exposed) block->is_exposed = true;  // Readers of an exposed one look at this.
  Publish(block);
  return block;
}

void Storage::Keep(std::shared_ptr<const void> object) {
  constexpr size_t kMostKept = 8;
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<const Kept> before = kept_.Load();
  Kept kept = before ? *before : Kept();
  if (kept.size() == kMostKept) kept.erase(kept.begin());
  kept.push_back(std::move(object));
  kept_.Store(std::make_shared<Kept>(std::move(kept)));
}

}  // namespace opreg::frontend
