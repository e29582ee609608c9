#ifndef OPREG_FORMAT_FILE_KIND_H_
#define OPREG_FORMAT_FILE_KIND_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace opreg {

inline constexpr size_t kBytesToRecognize = 200;

// What people pass by mistake, told from its first bytes: "an HTML page", "a file name"...
std::string RecognizeFile(std::string_view bytes);

}  // namespace opreg

#endif  // OPREG_FORMAT_FILE_KIND_H_
