// Abseil's flat hash tables, made safe for a library that survives running out of memory.
//
// Use these in place of absl::flat_hash_map and absl::flat_hash_set. When an allocation fails while
// one of those grows or is copied, it keeps the new capacity with the old array, and its destructor
// crashes. These allocate only in a new table's constructor, and then move in.
//
// The order of iteration differs from run to run. Inserting moves the elements. Thread-compatible.
#ifndef OPREG_BASE_HASH_MAP_H_
#define OPREG_BASE_HASH_MAP_H_

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <type_traits>
#include <utility>

namespace opreg {
namespace internal {

// It offers no erase, since Abseil grows a table by itself to be rid of erased slots.
template <typename Table>
class HashTable {
 public:
  using value_type = typename Table::value_type;

  HashTable() = default;
  HashTable(HashTable&&) noexcept = default;
  HashTable(const HashTable& other) : table_(other.table_.capacity()) {
    static_assert(std::is_nothrow_copy_constructible_v<value_type>);
    table_.insert(other.begin(), other.end());
  }
  HashTable& operator=(HashTable other) noexcept {
    table_.swap(other.table_);
    return *this;
  }

  bool empty() const { return table_.empty(); }
  size_t size() const { return table_.size(); }
  auto begin() const { return table_.begin(); }
  auto end() const { return table_.end(); }
  auto find(const typename Table::key_type& key) const { return table_.find(key); }
  bool contains(const typename Table::key_type& key) const { return table_.contains(key); }

 protected:
  // The table, with room for one more element. Abseil would grow it when it is 7/8 full.
  Table& WithRoom() {
    if (4 * (size() + 1) > 3 * table_.capacity()) {
      Table larger(std::max<size_t>(2 * table_.capacity(), 15));
      larger.merge(table_);
      table_.swap(larger);
    }
    return table_;
  }

 private:
  Table table_;
};

}  // namespace internal

// Keys and values are taken by value, so that a copy that fails leaves no half-filled slot.
template <typename Key, typename Mapped>
class HashMap : public internal::HashTable<absl::flat_hash_map<Key, Mapped>> {
 public:
  auto emplace(Key key, Mapped mapped) {  // NOLINT(performance-unnecessary-value-param)
    return this->WithRoom().try_emplace(std::move(key), std::move(mapped));
  }
  Mapped& operator[](Key key) { return emplace(std::move(key), Mapped()).first->second; }
};

template <typename Key>
class HashSet : public internal::HashTable<absl::flat_hash_set<Key>> {
 public:
  auto insert(Key key) { return this->WithRoom().insert(std::move(key)); }
};

}  // namespace opreg

#endif  // OPREG_BASE_HASH_MAP_H_
