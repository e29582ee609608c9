// The operators behind mx.image.imdecode and imread. Their codecs are in a plug-in, which the first
// picture loads.
#ifndef OPREG_FRONTEND_IMAGE_H_
#define OPREG_FRONTEND_IMAGE_H_

#include "opreg/transaction.h"

namespace opreg::frontend {

void RegisterImageFunctions(Transaction& tx);

}  // namespace opreg::frontend

#endif  // OPREG_FRONTEND_IMAGE_H_
