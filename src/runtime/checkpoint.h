#ifndef OPREG_RUNTIME_CHECKPOINT_H_
#define OPREG_RUNTIME_CHECKPOINT_H_

#include "format/model_files.h"
#include "opreg/model.h"

namespace opreg {

// Model::Load, with a choice of the parameters. Throws Error. Thread-safe.
Model LoadCheckpoint(const ModelName& name, const LoadOptions& options);

}  // namespace opreg

#endif  // OPREG_RUNTIME_CHECKPOINT_H_
