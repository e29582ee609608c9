#include "format/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "format/file_kind.h"
#include "opreg/limits.h"

namespace opreg {
namespace {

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

 private:
  bool inside_ = false;
  bool escaped_ = false;
};

// MXNet copies the bytes of a string as they are, while the parser insists on UTF-8 and on escaped
// control characters. So each such byte travels as one code point of a private-use page.
std::string EscapeRawBytes(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string escaped;
  escaped.reserve(text.size());
  StringTracker strings;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (strings.IsOutside(c) || (byte >= 0x20 && byte < 0x80)) {
      escaped += c;
    } else {
      escaped += {'\\', 'u', 'f', '7', kHex[byte >> 4], kHex[byte & 15]};
    }
  }
  return escaped;
}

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
  Json Finish() && { return std::move(top_.items.at(0)); }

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
    const std::string_view message = error.what();  // After an identifier in brackets.
    Fail(message.substr(message.find("] ") + 2, 300));
  }

 private:
  bool Add(Json::Kind kind, std::string text = {}, int64_t integer = 0) {
    open_.back()->items.push_back({kind, integer, std::exchange(key_, {}), std::move(text), {}});
    return true;
  }
  bool Open(Json::Kind kind) {
    Add(kind);
    open_.push_back(&open_.back()->items.back());
    return true;
  }

  Json top_;
  std::vector<Json*> open_ = {&top_};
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
      Require(++depth <= kMaxJsonDepth, "the JSON is nested more deeply than the limit of ",
              kMaxJsonDepth);
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return {text + start, end + 1 - start};
    }
  }
  Fail("the JSON is longer than the limit of ", kMaxSymbolBytes, " bytes");
}

Json ParseJson(std::string_view object) {
  TreeBuilder builder;
  nlohmann::json::sax_parse(EscapeRawBytes(object), &builder);
  return std::move(builder).Finish();
}

}  // namespace opreg
