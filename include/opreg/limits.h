// What opreg refuses, before it allocates. Each limit is far above any real model.
#ifndef OPREG_LIMITS_H_
#define OPREG_LIMITS_H_

#include <cstdint>

namespace opreg {

inline constexpr int kMaxRank = 12;
// Extents and integer attributes fit 32 bits, so a product of two never overflows.
inline constexpr int64_t kMaxExtent = INT32_MAX;
inline constexpr int64_t kMaxElements = int64_t{1} << 36;  // Of one tensor.
inline constexpr int64_t kMaxPlanBytes = int64_t{32} << 30;
inline constexpr int64_t kMaxSymbolBytes = int64_t{256} << 20;
inline constexpr int kMaxNodes = 1'000'000;   // With variables, and those of subgraphs.
inline constexpr int kMaxValues = 2'000'000;  // Variables plus the outputs of all operators.
inline constexpr int kMaxArity = 100'000;     // Inputs, or outputs, of one node.
inline constexpr int kMaxJsonDepth = 64;      // Each level of subgraphs takes four.

}  // namespace opreg

#endif  // OPREG_LIMITS_H_
