#include "frontend/storage.h"

#include <mutex>

namespace opreg::frontend {
namespace {

uint64_t VisibleVersion(const Block& block) { return block.is_exposed ? 0 : block.version(); }

}  // namespace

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
  const std::lock_guard turn(writers_);
  const std::lock_guard lock(mutex_);
  const bool is_partial = from.bytes < block_.Load()->bytes;
  std::shared_ptr<Block> block = TakeForWriting(is_partial);
  if (!block->is_exposed) block->RenewVersion();
  Publish(block);  // First, since a copy that fails may have changed some bytes.
  CopyTo(block->data + offset, block->gpu.get(), from);
}

bool Storage::Share(const std::shared_ptr<const Block>& block) {
  const std::lock_guard turn(writers_);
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
