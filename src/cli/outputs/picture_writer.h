#ifndef OPREG_CLI_OUTPUTS_PICTURE_WRITER_H_
#define OPREG_CLI_OUTPUTS_PICTURE_WRITER_H_

#include <string>

#include "image/codecs.h"

namespace opreg::cli {

// As PNG or JPEG, by the extension. The file says that opreg wrote it, and no other file is ever
// replaced: a forgotten argument must not cost a photograph. Throws Error.
void WritePicture(const std::string& path, const Bitmap& rgb);

}  // namespace opreg::cli

#endif  // OPREG_CLI_OUTPUTS_PICTURE_WRITER_H_
