#include "format/json.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "format/file_kind.h"
#include "opreg/limits.h"

namespace opreg {
namespace {

constexpr const char* kTooDeep = "the JSON is nested more deeply than the limit of ";

const char* NameOfKind(Json::Kind kind) {
  constexpr const char* kNames[] = {"null",     "a boolean", "an integer", "a real number",
                                    "a string", "an array",  "an object"};
  return kNames[kind];
}

const Json& Expect(const Json& value, Json::Kind kind, std::string_view what) {
  Require(value.kind == kind, what, " must be ", NameOfKind(kind), ", but is ",
          NameOfKind(value.kind));
  return value;
}

// Follows a text byte by byte, and knows whether it is inside a string.
class StringTracker {
 public:
  // Whether `c` is structure, as opposed to part of a string or one of its quotes.
  bool IsOutside(char c) {
    const bool was_inside = inside_;
    if (c == '"' && !escaped_) inside_ = !inside_;
    escaped_ = inside_ && c == '\\' && !escaped_;
    return !was_inside && !inside_;
  }
  bool is_inside() const { return inside_; }

 private:
  bool inside_ = false;
  bool escaped_ = false;
};

// A text as the parser is to see it. That reads one byte at a time and never ahead, so its events
// can tell the source to leave out what comes next.
//
// MXNet copies the bytes of a string as they are, while the parser insists on UTF-8 and on escaped
// control characters. So each such byte travels as one code point of a private-use page.
class JsonSource {
 public:
  struct Iterator
      : std::iterator_traits<std::istreambuf_iterator<char>> {  // Read once at each place.
    char operator*() const { return source->Take(); }
    Iterator& operator++() { return *this; }
    bool operator!=(const Iterator& /*end*/) const { return !source->is_done(); }
    JsonSource* source;
  };

  explicit JsonSource(std::string_view text) : text_(text) {}

  int64_t line() const { return 1 + std::count(text_.begin(), text_.begin() + at_, '\n'); }

  // After an opening bracket: goes on at the one that closes it.
  void SkipContents() {
    for (int64_t depth = 0; at_ < text_.size(); ++at_) {
      const char c = text_[at_];
      if (!strings_.IsOutside(c)) continue;
      if (c == '{' || c == '[') ++depth;
      if ((c == '}' || c == ']') && --depth < 0) return;
    }
  }

  bool empties_strings = false;

 private:
  bool is_done() const { return at_ == text_.size() && pending_.empty(); }

  char Take() {
    if (!pending_.empty()) {
      const char c = pending_.front();
      pending_.remove_prefix(1);
      return c;
    }
    const char c = text_[at_++];
    if (strings_.IsOutside(c)) return c;
    if (empties_strings) {
      while (at_ < text_.size() && strings_.is_inside()) strings_.IsOutside(text_[at_++]);
      pending_ = "\"";
    }
    const auto byte = static_cast<unsigned char>(c);
    if (byte >= 0x20 && byte < 0x80) return c;
    constexpr std::string_view kHex = "0123456789abcdef";
    escape_ = {'u', 'f', '7', kHex[byte >> 4], kHex[byte & 15]};
    pending_ = {escape_.data(), escape_.size()};
    return '\\';
  }

  std::string_view text_;
  size_t at_ = 0;
  StringTracker strings_;
  std::array<char, 5> escape_ = {};
  std::string_view pending_;  // Comes before the rest of the text.
};

std::string RestoreRawBytes(const std::string& utf8) {
  if (utf8.find('\xef') == std::string::npos) return utf8;
  std::string bytes;
  for (size_t i = 0; i < utf8.size(); ++i) {
    if (utf8[i] == '\xef' && (utf8[i + 1] & 0xfc) == 0x9c) {  // U+F700 to U+F7FF
      bytes += static_cast<char>((utf8[i + 1] & 3) << 6 | (utf8[i + 2] & 0x3f));
      i += 2;
    } else {
      bytes += utf8[i];
    }
  }
  return bytes;
}

class TreeBuilder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  enum Mode { kBuild, kOnlyCheck };

  TreeBuilder(std::string_view text, const JsonSchema& schema, Mode mode)
      : source_(text), root_{.items = &schema}, mode_(mode) {}

  Json Parse() && {
    const JsonSource::Iterator bytes{{}, &source_};
    nlohmann::json::sax_parse(bytes, bytes, this);
    return mode_ == kBuild ? std::move(top_.items.at(0)) : Json();
  }

  bool null() override { return Add(Json::kNull); }
  bool boolean(bool value) override { return Add(Json::kBool, value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return Add(Json::kInteger, Str(value), value); }
  bool number_unsigned(uint64_t value) override {
    return Add(Json::kInteger, Str(value),
               static_cast<int64_t>(std::min<uint64_t>(value, INT64_MAX)));
  }
  bool number_float(double value, const std::string& /*text*/) override {
    return Add(Json::kReal, Str(value));
  }
  bool string(std::string& text) override { return Add(Json::kString, RestoreRawBytes(text)); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool key(std::string& text) override {
    key_ = RestoreRawBytes(text);
    Level& object = open_.back();
    object.next = object.schema->items;
    for (const JsonSchema::Member& member : object.schema->members) {
      if (member.key == key_) object.next = member.schema;
    }
    source_.empties_strings = object.next == nullptr;
    return true;
  }
  bool start_object(size_t /*size*/) override { return Open(Json::kObject); }
  bool start_array(size_t /*size*/) override { return Open(Json::kArray); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    open_.pop_back();
    return true;
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // It starts with an identifier, and mostly with a position that misses what was skipped.
    const std::string_view message = error.what();
    const size_t position = message.find(": ");
    const size_t start = (position != std::string_view::npos ? position : message.find("] ")) + 2;
    Fail("line ", source_.line(), ": ", message.substr(start, 300));
  }

 private:
  // An array or an object that is being read.
  struct Level {
    Json* value;
    const JsonSchema* schema;
    const JsonSchema* next;  // Of the item that comes now, or null if that is not wanted.
    int64_t count = 0;
  };

  bool Add(Json::Kind kind, std::string text = {}, int64_t integer = 0) {
    source_.empties_strings = false;
    std::string key = std::exchange(key_, {});
    Level& level = open_.back();
    if (level.next == nullptr) return true;
    Require(++level.count <= level.schema->most_items, "there are more ", level.schema->noun,
            " than the limit of ", level.schema->most_items);
    Require(++values_ <= kMaxJsonValues, "it has more values than the limit of ", kMaxJsonValues);
    if (mode_ == kBuild)
      level.value->items.push_back({kind, integer, std::move(key), std::move(text), {}});
    return true;
  }

  bool Open(Json::Kind kind) {
    Require(open_.size() <= kMaxJsonDepth, kTooDeep, kMaxJsonDepth);
    Add(kind);
    const Level& outer = open_.back();
    const JsonSchema& schema = outer.next != nullptr ? *outer.next : kJsonScalar;
    if (schema.items == nullptr && (kind == Json::kArray || schema.members.empty())) {
      source_.SkipContents();
    }
    const bool is_kept = mode_ == kBuild && outer.next != nullptr;
    open_.push_back({is_kept ? &outer.value->items.back() : nullptr, &schema, schema.items});
    return true;
  }

  JsonSource source_;
  const JsonSchema root_;
  const Mode mode_;
  Json top_;
  std::vector<Level> open_ = {{&top_, &root_, root_.items}};
  std::string key_;
  int64_t values_ = 0;
};

}  // namespace

const std::vector<Json>& Json::AsArray(std::string_view what) const {
  return Expect(*this, kArray, what).items;
}

const std::vector<Json>& Json::AsObject(std::string_view what) const {
  return Expect(*this, kObject, what).items;
}

const std::string& Json::AsString(std::string_view what) const {
  return Expect(*this, kString, what).text;
}

int64_t Json::AsInteger(std::string_view what) const {
  return Expect(*this, kInteger, what).integer;
}

const Json* Json::Find(std::string_view member) const {
  const auto found = std::find_if(items.rbegin(), items.rend(),
                                  [&](const Json& item) { return item.key == member; });
  return found == items.rend() ? nullptr : &*found;
}

const Json& Json::Get(std::string_view member) const {
  const Json* found = Find(member);
  if (found == nullptr) Fail("the key \"", member, "\" is missing");
  return *found;
}

std::string_view DelimitJsonObject(const char* text, size_t most_bytes) {
  const auto at = [&](size_t index) { return index < most_bytes ? text[index] : '\0'; };
  size_t start = at(0) == '\xef' && at(1) == '\xbb' && at(2) == '\xbf' ? 3 : 0;
  while (at(start) == ' ' || at(start) == '\t' || at(start) == '\r' || at(start) == '\n') ++start;
  if (at(start) != '{') {
    std::string head;
    while (head.size() < kBytesToRecognize && at(start + head.size()) != '\0') {
      head += at(start + head.size());
    }
    Fail("expected a JSON object, but found ", RecognizeFile(head));
  }
  StringTracker strings;
  int depth = 0;
  for (size_t end = start; end - start < kMaxSymbolBytes; ++end) {
    const char c = at(end);
    Require(c != '\0', "the JSON is truncated: it ends after ", end, " bytes, inside an object");
    if (!strings.IsOutside(c)) continue;
    if (c == '{' || c == '[') {
      Require(++depth <= kMaxJsonDepth, kTooDeep, kMaxJsonDepth);
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return {text + start, end + 1 - start};
    }
  }
  Fail("the JSON is longer than the limit of ", kMaxSymbolBytes, " bytes");
}

Json ParseJson(std::string_view object, const JsonSchema& schema) {
  // A tree takes up to fifty times the size of its text.
  constexpr size_t kLargeText = size_t{2} << 20;
  if (object.size() > kLargeText) TreeBuilder(object, schema, TreeBuilder::kOnlyCheck).Parse();
  return TreeBuilder(object, schema, TreeBuilder::kBuild).Parse();
}

}  // namespace opreg
