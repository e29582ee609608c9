#ifndef OPREG_FRONTEND_CONTEXT_H_
#define OPREG_FRONTEND_CONTEXT_H_

#include <string>
#include <string_view>

#include "opreg/tensor.h"

namespace opreg {

struct PlanRequest;

namespace frontend {

// A device as MXNet names it. All its kinds of CPU are the one host, whatever their numbers.
// Thread-compatible.
struct Context {
  enum Type { kCpu = 1, kGpu = 2, kCpuPinned = 3, kCpuShared = 5 };

  // Both throw Error.
  static Context FromCodes(int type, int id);
  static Context Parse(std::string_view text);  // "cpu(0)"

  DeviceId device() const { return type == kGpu ? DeviceId::Gpu(id) : DeviceId::Cpu(); }
  bool operator==(const Context&) const = default;

  Type type = kCpu;
  int id = 0;
};

void AppendTo(std::string& out, const Context& context);  // As Parse reads it.

// With the precision that the environment asks for, since MXNet's functions cannot. Throws Error.
PlanRequest RequestFor(const Context& context);

}  // namespace frontend
}  // namespace opreg

#endif  // OPREG_FRONTEND_CONTEXT_H_
