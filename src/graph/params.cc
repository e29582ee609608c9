#include "opreg/params.h"

#include <algorithm>

#include "base/text.h"
#include "graph/attr_text.h"

namespace opreg {
namespace {

// For each type of member: its name, how it is read and how it is written. Reading also collects
// the numbers in it, for AtLeast and AtMost.
template <typename T>
struct Codec;

template <typename T>
bool Assign(T& member, const std::optional<T>& parsed) {
  if (parsed) member = *parsed;
  return parsed.has_value();
}

template <>
struct Codec<bool> {
  static std::string Name() { return "boolean"; }
  static bool Read(std::string_view text, bool& member, Reals& /*numbers*/) {
    return Assign(member, ParseBool(text));
  }
  static std::string Write(bool member) { return member ? "True" : "False"; }
};

template <>
struct Codec<int64_t> {
  static std::string Name() { return "int"; }
  static bool Read(std::string_view text, int64_t& member, Reals& numbers) {
    if (!Assign(member, ParseInteger(text))) return false;
    numbers.push_back(static_cast<double>(member));
    return member >= INT32_MIN && member <= INT32_MAX;
  }
  static std::string Write(int64_t member) { return Str(member); }
};

template <std::floating_point Real>
struct Codec<Real> {
  static std::string Name() { return "float"; }
  static bool Read(std::string_view text, Real& member, Reals& numbers) {
    const std::optional<double> number = ParseReal(text);
    if (number) member = static_cast<Real>(numbers.emplace_back(*number));
    return number.has_value();
  }
  static std::string Write(Real member) { return Str(member); }
};

template <>
struct Codec<std::string> {
  static std::string Name() { return "string"; }
  static bool Read(std::string_view text, std::string& member, Reals& /*numbers*/) {
    member = text;
    return true;
  }
  static std::string Write(const std::string& member) { return Quoted(member); }
};

template <>
struct Codec<DType> {
  static std::string Name() { return "dtype"; }
  static bool Read(std::string_view text, DType& member, Reals& /*numbers*/) {
    return Assign(member, DTypeFromName(Trim(text)));
  }
  static std::string Write(DType member) { return Str(member); }
};

template <typename T>
struct Codec<std::optional<T>> {
  static std::string Name() { return Codec<T>::Name() + " or None"; }
  static bool Read(std::string_view text, std::optional<T>& member, Reals& numbers) {
    member.reset();
    return IsNone(text) || Codec<T>::Read(text, member.emplace(), numbers);
  }
  static std::string Write(const std::optional<T>& member) {
    return member ? Codec<T>::Write(*member) : "None";
  }
};

template <typename T>
struct Codec<std::vector<T>> {
  static std::string Name() { return "tuple of " + Codec<T>::Name(); }
  static bool Read(std::string_view text, std::vector<T>& member, Reals& numbers) {
    member.clear();
    // A bare None is how some versions write a tuple that was left out.
    if (IsNone(text)) return true;
    const auto items = SplitTuple(text);
    return items && std::all_of(items->begin(), items->end(), [&](std::string_view item) {
             return Codec<T>::Read(item, member.emplace_back(), numbers);
           });
  }
  static std::string Write(const std::vector<T>& member) {
    std::vector<std::string> items;
    items.reserve(member.size());
    for (const T& item : member) items.push_back(Codec<T>::Write(item));
    return "(" + Join(items, ",") + ")";
  }
};

std::string Usage(const std::string& type, bool required, const std::string& fallback) {
  return type + (required ? ", required" : ", optional, default=" + fallback);
}

}  // namespace

const std::string* Fields::Lookup(std::string_view key, bool required) {
  constexpr size_t kUsualKeys = 16;
  keys_.reserve(kUsualKeys);
  keys_.push_back(key);
  numbers_.clear();
  if (dict_ == nullptr) return nullptr;
  const auto found = dict_->find(key);
  if (found != dict_->end()) return &found->second;
  Require(!required, "the required attribute '", key, "' is missing");
  return nullptr;
}

Fields& Fields::Visit(std::string_view key, Member member, bool required,
                      std::string_view description) {
  const std::string* text = Lookup(key, required);
  const auto visit = [&]<typename T>(T* target) {
    if (documentation_ != nullptr) {
      documentation_->push_back({std::string(key),
                                 Usage(Codec<T>::Name(), required, Codec<T>::Write(*target)),
                                 std::string(description)});
    } else if (text != nullptr && !Codec<T>::Read(*text, *target, numbers_)) {
      Fail("attribute '", key, "' is ", Quoted(*text), ", which is not a valid ", Codec<T>::Name());
    }
  };
  std::visit(visit, member);
  return *this;
}

int Fields::Choose(std::string_view key, int fallback, Names names, std::string_view description) {
  const bool required = fallback < 0;
  const std::string* text = Lookup(key, required);
  if (documentation_ != nullptr) {
    const std::string chosen(required ? "" : names.begin()[fallback]);
    documentation_->push_back({std::string(key), Usage("{" + Join(names) + "}", required, chosen),
                               std::string(description)});
  }
  if (text == nullptr) return std::max(fallback, 0);
  const auto* found = std::find(names.begin(), names.end(), Trim(*text));
  if (found == names.end()) {
    Fail("attribute '", key, "' is ", Quoted(*text), ", but must be one of: ", Join(names));
  }
  return static_cast<int>(found - names.begin());
}

Fields& Fields::AtLeast(double lowest) {
  for (const double number : numbers_) {
    Require(number >= lowest, "attribute '", keys_.back(), "' must be at least ", lowest,
            ", but has the value ", number);
  }
  return *this;
}

Fields& Fields::AtMost(double highest) {
  for (const double number : numbers_) {
    Require(number <= highest, "attribute '", keys_.back(), "' must be at most ", highest,
            ", but has the value ", number);
  }
  return *this;
}

Fields& Fields::Ignored(Names keys) {
  for (const std::string_view key : keys) {
    Lookup(key, false);
    if (documentation_ != nullptr) {
      documentation_->push_back({std::string(key), "any, optional", "No effect at inference."});
    }
  }
  return *this;
}

void Fields::RejectUnknownKeys() const {
  if (dict_ == nullptr) return;
  for (const auto& [key, text] : *dict_) {
    if (IsHiddenKey(key) || std::ranges::count(keys_, key) > 0) continue;
    Fail("unknown attribute ", Quoted(key), Suggestion(key, keys_));
  }
}

}  // namespace opreg
