#ifndef OPREG_REGISTRY_NAME_TABLE_H_
#define OPREG_REGISTRY_NAME_TABLE_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace opreg::internal {

inline constexpr size_t kCacheLine = 64;
inline constexpr uint64_t kAnyVersion = UINT64_MAX;

// With std::hash, a call into the standard library, a search takes a quarter longer. This is one
// wide multiplication for every 16 bytes, and one more to spread the bits.
inline size_t HashName(std::string_view name) {
  constexpr uint64_t kGolden = 0x9e3779b97f4a7c15;  // The fractions of the golden ratio
  constexpr uint64_t kPi = 0x243f6a8885a308d3;      // and of pi: any irregular bits would do.
  const auto mix = [](uint64_t a, uint64_t b) {
    const __uint128_t product = static_cast<__uint128_t>(a ^ kGolden) * (b ^ kPi);
    return static_cast<uint64_t>(product ^ (product >> 64));
  };
  const auto load = [&](size_t at, size_t bytes) {
    uint64_t word = 0;
    std::memcpy(&word, name.data() + at, bytes);
    return word;
  };
  const size_t size = name.size();
  uint64_t hash = 0;
  if (size >= 8) {
    size_t at = 0;
    for (; at + 16 < size; at += 16) hash = mix(load(at, 8), load(at + 8, 8) ^ hash);
    hash = mix(load(std::min(at, size - 8), 8), load(size - 8, 8) ^ hash);
  } else if (size >= 4) {
    hash = mix(load(0, 4), load(size - 4, 4));
  } else if (size > 0) {
    hash = load(0, 1) << 16 | load(size / 2, 1) << 8 | load(size - 1, 1);
  }
  return mix(hash, size);
}

// A name and what it stands for. Only `settled` changes once it is in a table.
template <typename Target>
struct Named {
  Named(std::string_view text, uint64_t since, Target meaning)
      : hash(HashName(text)), name(text), commit(since), target(std::move(meaning)) {}

  size_t hash;
  std::string name;
  std::atomic<bool> settled = false;  // Its commit is visible.
  uint64_t commit;                    // Readers of an earlier version do not see it.
  Target target;
};

// An insert-only hash table for one writer at a time and any number of unlocked readers.
//
// 1. A slot changes once, from null to a complete record, so a probe never misses an older name.
// 2. At most half of the slots are taken, so every probe ends.
// 3. The table grows by publishing a copy. Old copies are kept, since readers may be in them;
//    together they are smaller than the newest.
//
// Records belong to the caller and must outlive the table.
template <typename Target>
class NameTable {
 public:
  using Record = Named<Target>;

  NameTable() { Reserve(1); }

  const Record* Find(std::string_view name, uint64_t version) const {
    const size_t hash = HashName(name);
    const Slots& slots = Current();
    for (size_t at = hash;; ++at) {
      const Record* record = slots.Load(at);
      if (record == nullptr) return nullptr;
      if (record->hash == hash && record->name == name) {
        return record->commit <= version ? record : nullptr;
      }
    }
  }

  // In no particular order.
  template <typename Visitor>
  void ForEach(uint64_t version, const Visitor& visit) const {
    const Slots& slots = Current();
    for (size_t at = 0; at <= slots.mask; ++at) {
      const Record* record = slots.Load(at);
      if (record != nullptr && record->commit <= version) visit(*record);
    }
  }

  // Writer only. Makes room for `more` records, which readers cannot observe.
  void Reserve(size_t more) {
    const size_t needed = 2 * (size_ + more);
    if (newest_ && needed <= newest_->mask + 1) return;
    auto grown = std::make_unique<Slots>(std::bit_ceil(needed));
    if (newest_) ForEach(kAnyVersion, [&](const Record& record) { Place(*grown, record); });
    grown->older = std::move(newest_);
    newest_ = std::move(grown);
    slots_.store(newest_.get(), std::memory_order_release);
  }

  // Writer only. The name must be new, and room must have been reserved.
  void Insert(const Record& record) noexcept {
    Place(*newest_, record);
    ++size_;
  }

 private:
  struct Slots {
    explicit Slots(size_t count)
        : mask(count - 1), records(std::make_unique<std::atomic<const Record*>[]>(count)) {}
    std::atomic<const Record*>& operator[](size_t at) const { return records[at & mask]; }
    const Record* Load(size_t at) const {
      return (*this)[at].load(std::memory_order_acquire);  // Pairs with Place.
    }

    const size_t mask;
    const std::unique_ptr<std::atomic<const Record*>[]> records;
    std::unique_ptr<Slots> older;
  };

  const Slots& Current() const {
    return *slots_.load(std::memory_order_acquire);  // Pairs with Reserve.
  }

  static void Place(const Slots& slots, const Record& record) noexcept {
    size_t at = record.hash;
    while (slots[at].load(std::memory_order_relaxed) != nullptr) ++at;
    slots[at].store(&record, std::memory_order_release);
  }

  std::atomic<const Slots*> slots_ = nullptr;

  // The writer's, on a cache line that readers do not share.
  alignas(kCacheLine) std::unique_ptr<Slots> newest_;
  size_t size_ = 0;
};

}  // namespace opreg::internal

#endif  // OPREG_REGISTRY_NAME_TABLE_H_
