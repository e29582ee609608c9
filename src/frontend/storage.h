// The memory behind arrays. It is copied on write: a reader takes the current block and holds no
// lock, and a writer leaves alone a block that someone still has. So a plan can keep a weight's
// block as its constant, and an operator can write to the array that it reads.
#ifndef OPREG_FRONTEND_STORAGE_H_
#define OPREG_FRONTEND_STORAGE_H_

#include <atomic>
#include <memory>
#include <vector>

#include "frontend/block.h"
#include "frontend/locks.h"

namespace opreg::frontend {

// What an array and its views share. Thread-safe.
class Storage {
 public:
  explicit Storage(const std::shared_ptr<Block>& block);

  std::shared_ptr<const Block> Read() const;
  // That of the block, or 0 once it is exposed. It takes no lock.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }

  // Held from a read until the write that is computed from it, it keeps other writes from being
  // lost in between. Readers never wait for it.
  ForkSafeMutex& writers() { return writers_; }

  void Write(int64_t offset, const Source& from);
  // Shares `block` in place of a write of all its bytes, unless it cannot replace the present one.
  [[nodiscard]] bool Share(const std::shared_ptr<const Block>& block);
  // From now on the bytes stay where they are.
  std::shared_ptr<Block> Expose();

  // Holds `object` for as long as this lives, or until several others have come.
  void Keep(std::shared_ptr<const void> object);

 private:
  using Kept = std::vector<std::shared_ptr<const void>>;

  std::shared_ptr<Block> TakeForWriting(bool keeps_bytes);
  void Publish(std::shared_ptr<Block> block);

  ForkSafeMutex writers_;          // Taken before the next.
  mutable ForkSafeMutex mutex_;    // Held to take the block, and for all of a write.
  SharedCell<Block> block_;        // In a cell, so that a fork never finds it half replaced.
  std::atomic<uint64_t> version_;  // It orders nothing: who finds it changed calls Read.
  SharedCell<const Kept> kept_;
};

}  // namespace opreg::frontend

#endif  // OPREG_FRONTEND_STORAGE_H_
