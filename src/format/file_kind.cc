#include "format/file_kind.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "graph/attr_text.h"

namespace opreg {
namespace {

constexpr std::pair<std::string_view, std::string_view> kSignatures[] = {
    {"\x12\x01", "a parameter file (are the symbol and the parameters swapped?)"},
    {"{", "JSON (are the symbol and the parameters swapped?)"},
    {"<", "an HTML or XML page (did a download fail?)"},
    {"version https://git-lfs", "a Git LFS pointer (run 'git lfs pull' to get the file itself)"},
    {"PK", "a ZIP archive (is it packed, or are the symbol and the parameters swapped?)"},
    {"\x1f\x8b", "gzip data (unpack it first)"},
    {"\x93NUMPY", "a NumPy array"},
    {"\xff\xd8\xff", "a JPEG picture"},
    {"\x89PNG", "a PNG picture"},
    {"GIF8", "a GIF picture"},
    {"II*", "a TIFF picture"},
    {"\x89HDF", "an HDF5 file, as Keras saves it"},
    {"\xff\xfe", "UTF-16 text (save it as UTF-8)"},
    {"\xfe\xff", "UTF-16 text (save it as UTF-8)"},
};

bool IsPrintable(char c) { return static_cast<unsigned char>(c) >= 0x20; }

// A protocol buffer whose first field is a small number, the version of ONNX's format, and whose
// second has a length.
bool IsOnnx(std::string_view bytes) {
  constexpr char kHighestVersion = 32;
  return bytes.size() >= 3 && bytes[0] == '\x08' && bytes[1] > 0 && bytes[1] < kHighestVersion &&
         (bytes[2] & 7) == 2;
}

}  // namespace

std::string RecognizeFile(std::string_view bytes) {
  if (IsOnnx(bytes)) return std::string(kOnnxModel);
  if (bytes.starts_with("RIFF") && bytes.find("WEBP") == 8) return "a WebP picture";
  if (bytes.find("ftyp") == 4) return "a HEIC or AVIF picture, or a video";
  bytes = Trim(WithoutByteOrderMark(bytes.substr(0, kBytesToRecognize)));
  if (bytes.empty()) return "nothing: it is empty";
  for (const auto& [signature, kind] : kSignatures) {
    if (bytes.starts_with(signature)) return std::string(kind);
  }
  if (bytes.back() == '\0') bytes.remove_suffix(1);
  if (std::all_of(bytes.begin(), bytes.end(), IsPrintable) && !bytes.starts_with('[') &&
      bytes.find_first_of("./") != std::string_view::npos) {
    return Str("the file name ", Quoted(bytes), " (pass the contents of the file)");
  }
  std::string start(bytes.substr(0, 16));
  std::replace_if(
      start.begin(), start.end(), [](char c) { return (c & 0x80) != 0; }, '?');
  return Str("data that starts with ", Quoted(start));
}

}  // namespace opreg
