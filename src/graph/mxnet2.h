#ifndef OPREG_GRAPH_MXNET2_H_
#define OPREG_GRAPH_MXNET2_H_

namespace opreg {

// A hidden attribute of the NumPy operators in MXNet 2.0's files. Some have other dtype rules
// there.
inline constexpr const char* kFromMxnet2 = "__mxnet2__";

}  // namespace opreg

#endif  // OPREG_GRAPH_MXNET2_H_
