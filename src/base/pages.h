// What a large buffer gains from the system's pages. Thread-safe.
#ifndef OPREG_BASE_PAGES_H_
#define OPREG_BASE_PAGES_H_

#include "opreg/buffer.h"

namespace opreg {

// A buffer of zeros. A large one takes neither time nor memory until it is written.
Buffer ZeroedBuffer(int64_t bytes);

// For a buffer that is about to be freed: gives its pages back to the system, where malloc would
// keep many for a request that may never come. The contents are lost.
void ReturnPages(Buffer& buffer) noexcept;

}  // namespace opreg

#endif  // OPREG_BASE_PAGES_H_
