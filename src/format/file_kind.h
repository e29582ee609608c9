#ifndef OPREG_FORMAT_FILE_KIND_H_
#define OPREG_FORMAT_FILE_KIND_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace opreg {

inline constexpr size_t kBytesToRecognize = 200;
inline constexpr std::string_view kOnnxModel =
    "an ONNX model (opreg reads only MXNet's own files, PREFIX-symbol.json and PREFIX-0000.params)";

// Whether `bytes` start with `magic`, or are cut off within it.
inline bool MayBe(std::string_view magic, std::string_view bytes) {
  return !bytes.empty() && magic.starts_with(bytes.substr(0, magic.size()));
}

// Without the mark that Windows editors put before UTF-8 text.
inline std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

// What people pass by mistake, told from its first bytes: "an HTML page", "a file name"...
std::string RecognizeFile(std::string_view bytes);

}  // namespace opreg

#endif  // OPREG_FORMAT_FILE_KIND_H_
