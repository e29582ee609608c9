#ifndef OPREG_RUNTIME_WORKING_MEMORY_H_
#define OPREG_RUNTIME_WORKING_MEMORY_H_

#include <memory>

#include "opreg/buffer.h"
#include "opreg/device.h"

namespace opreg {

// Is told of working memory before it is allocated and after it is freed. Thread-safe.
class MemoryAccount {
 public:
  virtual void Charge(int64_t bytes) = 0;  // Throws to refuse.
  virtual void Refund(int64_t bytes) noexcept = 0;

 protected:
  ~MemoryAccount() = default;
};

// Memory that runs reuse, and that only grows. Thread-compatible.
class WorkingMemory {
 public:
  // On the host, or on `gpu`. If it has to grow, the contents are lost, and a failure leaves it
  // empty. `account` may be null, and otherwise must outlive the memory.
  std::byte* Reserve(int64_t bytes, MemoryAccount* account, Device* gpu = nullptr) {
    if (bytes > size_) {
      Release();
      if (account != nullptr) account->Charge(bytes);
      Charge charge(account, Refund{bytes});
      if (gpu != nullptr) on_gpu_ = gpu->Allocate(bytes);
      if (gpu == nullptr) on_host_ = Buffer(bytes);
      charge_ = std::move(charge);
      size_ = bytes;
    }
    return gpu != nullptr ? on_gpu_.get() : on_host_.data();
  }

  void Release() {
    size_ = 0;
    on_host_ = {};
    on_gpu_ = nullptr;
    charge_ = nullptr;
  }

  int64_t size() const { return size_; }

 private:
  struct Refund {
    void operator()(MemoryAccount* account) const { account->Refund(bytes); }
    int64_t bytes;
  };
  using Charge = std::unique_ptr<MemoryAccount, Refund>;

  Charge charge_;  // First, so that it is refunded last.
  Buffer on_host_;
  std::shared_ptr<std::byte> on_gpu_;
  int64_t size_ = 0;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_WORKING_MEMORY_H_
