#ifndef OPREG_REGISTRY_NAME_TABLE_H_
#define OPREG_REGISTRY_NAME_TABLE_H_

#include <atomic>
#include <bit>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace opreg::internal {

inline size_t HashName(std::string_view name) { return std::hash<std::string_view>()(name); }

// A name and what it stands for. Immutable once it is in a table.
template <typename Target>
struct Named {
  Named(std::string_view text, uint64_t since, Target meaning)
      : hash(HashName(text)), commit(since), target(std::move(meaning)), name(text) {}

  size_t hash;
  uint64_t commit;  // Readers of an earlier version do not see it.
  Target target;
  std::string name;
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
    const Slots& slots = *slots_.load(std::memory_order_acquire);  // Pairs with Reserve.
    for (size_t at = hash;; ++at) {
      const Record* record = slots[at].load(std::memory_order_acquire);  // Pairs with Place.
      if (record == nullptr) return nullptr;
      if (record->hash == hash && record->name == name) {
        return record->commit <= version ? record : nullptr;
      }
    }
  }

  // In no particular order.
  template <typename Visitor>
  void ForEach(uint64_t version, const Visitor& visit) const {
    const Slots& slots = *slots_.load(std::memory_order_acquire);  // Pairs with Reserve.
    for (size_t at = 0; at <= slots.mask; ++at) {
      const Record* record = slots[at].load(std::memory_order_acquire);  // Pairs with Place.
      if (record != nullptr && record->commit <= version) visit(*record);
    }
  }

  // Writer only. Makes room for `more` records, which readers cannot observe.
  void Reserve(size_t more) {
    const size_t needed = 2 * (size_ + more);
    if (newest_ && needed <= newest_->mask + 1) return;
    auto grown = std::make_unique<Slots>(std::bit_ceil(needed));
    if (newest_) ForEach(UINT64_MAX, [&](const Record& record) { Place(*grown, record); });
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

    const size_t mask;
    const std::unique_ptr<std::atomic<const Record*>[]> records;
    std::unique_ptr<Slots> older;
  };

  static void Place(const Slots& slots, const Record& record) noexcept {
    size_t at = record.hash;
    while (slots[at].load(std::memory_order_relaxed) != nullptr) ++at;
    slots[at].store(&record, std::memory_order_release);
  }

  std::atomic<const Slots*> slots_ = nullptr;

  // The writer's, on a cache line that readers do not share.
  alignas(64) std::unique_ptr<Slots> newest_;
  size_t size_ = 0;
};

}  // namespace opreg::internal

#endif  // OPREG_REGISTRY_NAME_TABLE_H_
