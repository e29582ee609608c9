#include <utility>

#include "base/pages.h"
#include "base/process_lock.h"
#include "opreg/buffer.h"

namespace opreg {
namespace {

struct ReturnedBuffer {
  explicit ReturnedBuffer(Buffer bytes) : buffer(std::move(bytes)) {}
  ReturnedBuffer(const ReturnedBuffer&) = delete;
  ReturnedBuffer& operator=(const ReturnedBuffer&) = delete;
  ~ReturnedBuffer() { ReturnPages(buffer); }

  Buffer buffer;
};

std::shared_ptr<std::byte> Share(Buffer bytes) {
  const auto owner = std::make_shared<ReturnedBuffer>(std::move(bytes));
  return {owner, owner->buffer.data()};
}

}  // namespace

ConstantBytes::ConstantBytes(Buffer bytes)
    : size_(bytes.size()), kept_(Share(std::move(bytes))), lent_(kept_) {}

ConstantBytes::ConstantBytes(int64_t size, Encoding encoding)
    : size_(size), encoding_(std::make_shared<Encoding>(std::move(encoding))) {}

std::byte* ConstantBytes::Pin() const {
  const std::shared_ptr<std::byte> bytes = Find();
  const ProcessLock lock(LockId::kCaches);
  is_pinned_ = true;
  kept_ = bytes;
  return bytes.get();
}

// Threads that come at once each decode, and all but the first throw their result away.
std::shared_ptr<std::byte> ConstantBytes::Find() const {
  std::shared_ptr<std::byte> decoded;
  for (;;) {
    {
      const ProcessLock lock(LockId::kCaches);
      if (auto bytes = lent_.lock(); bytes || !encoding_) return bytes;
      if (decoded) {
        lent_ = decoded;
        return decoded;
      }
    }
    decoded = Share(Buffer(size_));
    encoding_->decode(decoded.get());
  }
}

void ConstantBytes::Replace(Encoding encoding) const {
  auto offered = std::make_shared<const Encoding>(std::move(encoding));
  std::shared_ptr<std::byte> dropped;  // After the lock has been released.
  const ProcessLock lock(LockId::kCaches);
  if (is_pinned_ || encoding_) return;
  encoding_ = std::move(offered);
  dropped = std::move(kept_);
}

const Constant* ConstantBytes::replacement() const {
  const ProcessLock lock(LockId::kCaches);
  return encoding_ && !is_pinned_ ? encoding_->constant.get() : nullptr;
}

}  // namespace opreg
