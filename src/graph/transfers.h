#ifndef OPREG_GRAPH_TRANSFERS_H_
#define OPREG_GRAPH_TRANSFERS_H_

namespace opreg {

// The operators that carry a tensor between the host and a GPU.
inline constexpr const char* kToGpuOp = "_opreg_to_gpu";
inline constexpr const char* kToHostOp = "_opreg_to_host";

}  // namespace opreg

#endif  // OPREG_GRAPH_TRANSFERS_H_
