// JSON as model files have it.
#ifndef OPREG_FORMAT_JSON_H_
#define OPREG_FORMAT_JSON_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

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
  int64_t integer = 0;
  std::string key;          // Of a member of an object.
  std::string text;         // Of a string; also of a number or a boolean, spelt out.
  std::vector<Json> items;  // Of an array or an object.
};

// The JSON object that `text` starts with, after any blanks and byte order mark. Nothing beyond its
// closing brace is read, so it needs no terminator. Throws Error, saying what the text seems to be,
// if there is no whole object before a NUL or the end, or if it is beyond opreg/limits.h.
std::string_view DelimitJsonObject(const char* text, size_t most_bytes = SIZE_MAX);

// For the result of DelimitJsonObject. Strings may hold any bytes, UTF-8 or not.
Json ParseJson(std::string_view object);

}  // namespace opreg

#endif  // OPREG_FORMAT_JSON_H_
