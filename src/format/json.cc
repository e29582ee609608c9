#include "format/json.h"

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>
#include <utility>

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
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

bool IsBlank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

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

 private:
  bool inside_ = false;
  bool escaped_ = false;
};

// A text as the parser is to see it. That reads one byte at a time and never past a bracket or a
// quote, so its events can ask what was just read, and leave out what comes next.
//
// The parser gets every string empty. It would hold several copies of one, and insists on UTF-8 and
// on escaped control characters, where MXNet copies the bytes as they are.
class JsonSource {
 public:
  // It is read once at each place.
  struct Iterator : std::iterator_traits<std::istreambuf_iterator<char>> {
    char operator*() const { return source->Take(); }
    Iterator& operator++() { return *this; }
    bool operator!=(const Iterator& /*end*/) const { return source->at_ < source->text_.size(); }
    JsonSource* source;
  };

  JsonSource(std::string_view text, size_t start) : text_(text), at_(start) {}

  int64_t position() const { return static_cast<int64_t>(at_); }
  int64_t line() const { return 1 + std::count(text_.begin(), text_.begin() + at_, '\n'); }
  std::string_view latest_string() const { return string_; }  // With its escapes.

  // After an opening bracket: goes on at the one that closes it.
  void SkipContents() {
    StringTracker strings;
    size_t at = at_;
    for (int64_t depth = 0; at < text_.size(); ++at) {
      const char c = text_[at];
      if (!strings.IsOutside(c)) continue;
      if (c == '{' || c == '[') ++depth;
      if ((c == '}' || c == ']') && --depth < 0) break;
    }
    at_ = at;
  }

 private:
  char Take() {
    const char c = text_[at_++];
    if (IsBlank(c)) {  // The parser would keep a copy of these too.
      while (at_ < text_.size() && IsBlank(text_[at_])) ++at_;
    } else if (c == '"' && !std::exchange(is_in_string_, !is_in_string_)) {
      size_t end = at_;
      while (end < text_.size() && text_[end] != '"') end += text_[end] == '\\' ? 2 : 1;
      string_ = text_.substr(at_, end - at_);
      at_ += string_.size();
    }
    return c;
  }

  std::string_view text_;
  size_t at_;
  bool is_in_string_ = false;
  std::string_view string_;
};

// Bytes stay as they are, and the library decodes each run of escapes.
std::string Unescape(std::string_view text) {
  std::string bytes;
  for (size_t start = text.find('\\'); start != std::string_view::npos; start = text.find('\\')) {
    size_t end = start;
    while (end + 1 < text.size() && text[end] == '\\') end += text[end + 1] == 'u' ? 6 : 2;
    const std::string_view escapes = text.substr(start, end - start);
    const auto decoded = nlohmann::json::parse(Str("\"", escapes, "\""), nullptr, false);
    if (!decoded.is_string()) Fail("a string has the bad escape ", Quoted(escapes));
    bytes.append(text, 0, start).append(decoded.get_ref<const std::string&>());
    text.remove_prefix(start + escapes.size());
  }
  return bytes.append(text);
}

class TreeBuilder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  TreeBuilder(std::string_view text, const JsonSchema& schema, size_t start)
      : source_(text, start), root_{.items = &schema} {}

  Json Parse() && {
    const JsonSource::Iterator bytes{{}, &source_};
    nlohmann::json::sax_parse(bytes, bytes, this, nlohmann::json::input_format_t::json, false);
    return std::move(top_.items.at(0));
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
  bool string(std::string& /*empty*/) override {
    return open_.back().next == nullptr || Add(Json::kString, Unescape(source_.latest_string()));
  }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool key(std::string& /*empty*/) override {
    key_ = Unescape(source_.latest_string());
    Level& object = open_.back();
    object.next = object.schema->items;
    for (const JsonSchema::Member& member : object.schema->members) {
      if (member.key == key_) object.next = member.schema;
    }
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
  };

  bool Add(Json::Kind kind, std::string text = {}, int64_t integer = 0) {
    const Level& level = open_.back();
    if (level.next == nullptr) return true;
    std::vector<Json>& items = level.value->items;
    Require(std::ssize(items) < level.schema->most_items, "there are more ", level.schema->noun,
            " than the limit of ", level.schema->most_items);
    const bool is_member = level.value->kind == Json::kObject;
    items.push_back({kind, integer, is_member ? std::move(key_) : "", std::move(text), {}});
    return true;
  }

  bool Open(Json::Kind kind) {
    Require(open_.size() <= kMaxJsonDepth, kTooDeep, kMaxJsonDepth);
    Add(kind, {}, source_.position() - 1);
    const Level& outer = open_.back();
    const JsonSchema& schema = outer.next != nullptr ? *outer.next : kJsonScalar;
    if (schema.items == nullptr && (kind == Json::kArray || schema.members.empty())) {
      source_.SkipContents();
    }
    Json* value = outer.next != nullptr ? &outer.value->items.back() : nullptr;
    open_.push_back({value, &schema, schema.items});
    return true;
  }

  JsonSource source_;
  const JsonSchema root_;
  Json top_;
  std::vector<Level> open_ = {{&top_, &root_, root_.items}};
  std::string key_;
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
  while (IsBlank(at(start))) ++start;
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

Json ParseJson(std::string_view text, const JsonSchema& schema, int64_t start) {
  return TreeBuilder(text, schema, start).Parse();
}

}  // namespace opreg
