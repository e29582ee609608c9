#include "cli/compare/reference.h"

#include <filesystem>

#include "base/text.h"
#include "cli/inputs/sample_files.h"
#include "format/array_file.h"

namespace opreg::cli {

Reference IdentifyReference(const Names& arguments, const ModelFiles& own) {
  namespace fs = std::filesystem;
  const std::string& name = arguments.at(0);
  if (arguments.size() > 1) return {Reference::kSavedFiles, Join(arguments)};
  Require(!name.empty(), "--against is empty; is a variable not set?");
  if (name == "float32" || name == "bfloat16" || name == "float16") {
    return {Reference::kPrecision, name};
  }
  if (name == "cpu" || name == "gpu" || name.starts_with("gpu:")) return {Reference::kDevice, name};
  Require(name != "int8" || NamesModel(name),
          "int8 is another model: write it with 'opreg quantize', and name that");

  const std::string start = ReadStart(name);
  const std::string file = fs::path(name).filename();
  if (start.starts_with("\177ELF") || file.ends_with(".so") || file.find(".so.") != file.npos) {
    // A bare name that is no file here is for the dynamic loader to find.
    return {Reference::kLibrary, file == name && Exists(name) ? "./" + name : name};
  }
  for (const char* inner : {"libmxnet.so", "lib/libmxnet.so"}) {
    if (Exists(fs::path(name) / inner)) return {Reference::kLibrary, fs::path(name) / inner};
  }
  if (MayBeArrayFile(start) && !name.ends_with(".params")) return {Reference::kSavedFiles, name};
  if (!start.empty() || NamesModel(name)) {
    const ModelFiles files = FindModel({name, std::nullopt, ""});
    std::error_code missing;
    if (!fs::equivalent(files.symbol, own.symbol, missing) ||
        !fs::equivalent(files.params, own.params, missing)) {
      return {Reference::kModel, name};
    }
  }
  return {Reference::kSavedPrefix, name};
}

}  // namespace opreg::cli
