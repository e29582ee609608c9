// JSON as model files have it.
#ifndef OPREG_FORMAT_JSON_H_
#define OPREG_FORMAT_JSON_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opreg/limits.h"

namespace opreg {

// A parsed value. Freeing it allocates nothing, which a library's own tree does not promise.
// Thread-compatible.
struct Json {
  enum Kind { kNull, kBool, kInteger, kReal, kString, kArray, kObject };

  // These throw Error if the value is of another kind. `what` names it in the message.
  const std::vector<Json>& AsArray(std::string_view what) const;
  const std::vector<Json>& AsObject(std::string_view what) const;
  const std::string& AsString(std::string_view what) const;
  int64_t AsInteger(std::string_view what) const;

  const Json* Find(std::string_view member) const;  // The last of that name, or null.
  const Json& Get(std::string_view member) const;   // Throws Error instead.

  Kind kind = kNull;
  int64_t integer = 0;      // Of an array or an object: where it starts in the text.
  std::string key;          // Of a member of an object.
  std::string text;         // Of a string; also of a number or a boolean, spelt out.
  std::vector<Json> items;  // Of an array or an object.
};

// What a reader wants of a value. The rest is passed over unparsed, and takes no memory.
struct JsonSchema {
  struct Member {
    std::string_view key;
    const JsonSchema* schema;
  };

  // Of each item of an array, and of each member that is not listed. If null, those are left out.
  const JsonSchema* items = nullptr;
  std::span<const Member> members = {};
  const char* noun = "items";
  int64_t most_items = kMaxArity;
};
inline constexpr JsonSchema kJsonScalar;  // An array or an object stays empty.
inline constexpr JsonSchema kAnyJson = {.items = &kAnyJson, .most_items = INT64_MAX};

// The JSON object that `text` starts with, after any blanks and byte order mark. Nothing beyond its
// closing brace is read, so it needs no terminator. Throws Error, saying what the text seems to be,
// if there is no whole object before a NUL or the end, or if it is beyond opreg/limits.h.
std::string_view DelimitJsonObject(const char* text, size_t most_bytes = SIZE_MAX);

// For the result of DelimitJsonObject. Strings may hold any bytes, UTF-8 or not. A value that
// stayed empty can be parsed later, from its `start`. Throws Error as soon as a limit of the schema
// is passed.
Json ParseJson(std::string_view text, const JsonSchema& schema = kAnyJson, int64_t start = 0);

}  // namespace opreg

#endif  // OPREG_FORMAT_JSON_H_
