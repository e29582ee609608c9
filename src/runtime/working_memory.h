#ifndef OPREG_RUNTIME_WORKING_MEMORY_H_
#define OPREG_RUNTIME_WORKING_MEMORY_H_

#include <memory>

#include "opreg/buffer.h"

namespace opreg {

// Is told of working memory before it is allocated and after it is freed. Thread-safe.
class MemoryAccount {
 public:
  virtual void Charge(int64_t bytes) = 0;  // Throws to refuse.
  virtual void Refund(int64_t bytes) noexcept = 0;

 protected:
  ~MemoryAccount() = default;
};

// Bytes that count against an account for as long as this lives. Thread-compatible.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  // `account` may be null, and otherwise must outlive the charge.
  MemoryCharge(MemoryAccount* account, int64_t bytes) {
    if (account != nullptr) account->Charge(bytes);
    account_ = {account, Refund{bytes}};
  }

 private:
  struct Refund {
    void operator()(MemoryAccount* account) const { account->Refund(bytes); }
    int64_t bytes;
  };
  std::unique_ptr<MemoryAccount, Refund> account_;
};

// Host memory that runs reuse, and that only grows. Thread-compatible.
class WorkingMemory {
 public:
  // If it has to grow, the contents are lost, and a failure leaves it empty.
  void Reserve(int64_t bytes, MemoryAccount* account) {
    if (buffer_.size() >= bytes) return;
    buffer_ = {};
    charge_ = {};
    MemoryCharge charge(account, bytes);
    buffer_ = Buffer(bytes);
    charge_ = std::move(charge);
  }

  std::byte* data() { return buffer_.data(); }

 private:
  MemoryCharge charge_;
  Buffer buffer_;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_WORKING_MEMORY_H_
