#include "ops/operators.h"

#include "operator_files.h"  // Made by src/CMakeLists.txt from the names of the files.

namespace opreg {

#define OPREG_DECLARE(Name)             \
  namespace ops {                       \
  void Register##Name(Transaction& tx); \
  }
OPREG_OPERATOR_FILES(OPREG_DECLARE)

void RegisterOperators(Transaction& tx) {
#define OPREG_CALL(Name) ops::Register##Name(tx);
  OPREG_OPERATOR_FILES(OPREG_CALL)
}

}  // namespace opreg
