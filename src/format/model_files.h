// Finding, reading and writing the user's files. Errors name the file.
#ifndef OPREG_FORMAT_MODEL_FILES_H_
#define OPREG_FORMAT_MODEL_FILES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace opreg {

// A model as the user named it.
struct ModelName {
  std::string path;  // A prefix, a folder, or either file.
  std::optional<int64_t> epoch;
  std::string params;  // For a parameter file that is not named after the symbol.
};

struct ModelFiles {
  std::string symbol;
  std::string params;  // Empty if there is none.
};

// Takes the latest epoch, unless the name says otherwise. Throws Error.
ModelFiles FindModel(const ModelName& name);

// The files of a model that is to be made from `source`. Throws Error if they would replace one of
// its files, under any name, or if `prefix` would not find them afterwards.
ModelFiles NameNewModel(const std::string& prefix, const ModelFiles& source);

// Both files are complete before either gets its name. Throws Error, and leaves no part behind.
void WriteModel(const ModelFiles& files, std::string_view symbol, std::string_view params);

// The path of a file in the same folder as `other`, if it exists.
std::optional<std::string> FindBeside(const std::string& other, std::string_view name);

bool Exists(const std::string& path);
std::string ReadFile(const std::string& path);
// Enough to recognise a plain file by. Nothing of any other, since a pipe can be read only once.
std::string ReadStart(const std::string& path);
void WriteFile(const std::string& path, std::string_view bytes);

}  // namespace opreg

#endif  // OPREG_FORMAT_MODEL_FILES_H_
