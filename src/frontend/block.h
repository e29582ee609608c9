#ifndef OPREG_FRONTEND_BLOCK_H_
#define OPREG_FRONTEND_BLOCK_H_

#include <memory>

#include "opreg/buffer.h"

namespace opreg {

class Device;

namespace frontend {

// Bytes on the host or on a GPU. Only the holder of the last reference may change them, unless they
// are exposed. Thread-compatible.
struct Block {
  // Uninitialised, unless `zeroed`. `gpu` is null for the host. Throws Error.
  //
  // An eager network drops each output soon after it has made the next. Faulting in new pages for
  // each would take longer than most operators, so the latest blocks that were dropped are reused.
  static std::shared_ptr<Block> Allocate(int64_t bytes, std::shared_ptr<Device> gpu,
                                         bool zeroed = false);
  static void FreeIdle();  // Those that wait to be reused.

  // Another library's memory, which is therefore exposed.
  static std::shared_ptr<Block> Borrow(std::shared_ptr<std::byte> memory, int64_t bytes,
                                       std::shared_ptr<Device> gpu);

  uint64_t version() const { return constant.id.low; }  // No other contents ever had it.
  void RenewVersion();

  std::byte* data = nullptr;
  int64_t bytes = 0;
  std::shared_ptr<Device> gpu = nullptr;
  bool is_exposed = false;  // Others have `data`, and write there unseen.
  // One of these owns `data`.
  Constant constant = {};
  std::shared_ptr<std::byte> other = nullptr;
};

// Bytes to read, on the host unless there is a `gpu`.
struct Source {
  const void* data;
  int64_t bytes;
  Device* gpu = nullptr;
};

// They have arrived on return. On the host the two may overlap.
void CopyTo(void* to, Device* to_gpu, const Source& from);

}  // namespace frontend
}  // namespace opreg

#endif  // OPREG_FRONTEND_BLOCK_H_
