// What `opreg compare --against` names.
#ifndef OPREG_CLI_COMPARE_REFERENCE_H_
#define OPREG_CLI_COMPARE_REFERENCE_H_

#include <string>

#include "format/model_files.h"
#include "opreg/op_attrs.h"

namespace opreg::cli {

struct Reference {
  enum Kind { kLibrary, kPrecision, kDevice, kModel, kSavedFiles, kSavedPrefix };

  Kind kind;
  std::string name;  // For a folder that holds MXNet, that of its library.
};

// A file goes by its contents. What is nothing else is the prefix of saved outputs, and so is the
// `own` model. Throws Error.
Reference IdentifyReference(const Names& arguments, const ModelFiles& own);

}  // namespace opreg::cli

#endif  // OPREG_CLI_COMPARE_REFERENCE_H_
