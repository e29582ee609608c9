#ifndef OPREG_BASE_ZEROED_BUFFER_H_
#define OPREG_BASE_ZEROED_BUFFER_H_

#include "opreg/buffer.h"

namespace opreg {

// A buffer of zeros. A large one takes neither time nor memory until it is written.
Buffer ZeroedBuffer(int64_t bytes);

}  // namespace opreg

#endif  // OPREG_BASE_ZEROED_BUFFER_H_
