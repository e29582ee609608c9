#ifndef OPREG_OPS_NN_BATCH_NORM_H_
#define OPREG_OPS_NN_BATCH_NORM_H_

#include <cmath>

#include "opreg/op_traits.h"
#include "opreg/params.h"

namespace opreg::ops {

struct BatchNormParams {
  void Declare(Fields& fields) {
    fields.Optional("eps", eps, "Added to the variance.");
    fields.Optional("fix_gamma", fix_gamma, "Use 1, whatever gamma is stored.");
    fields.Optional("output_mean_var", output_mean_var,
                    "Also output the mean and 1 / sqrt(variance + eps).");
    fields.Optional("axis", axis, "The axis of the channels.");
    fields.Ignored({"momentum", "use_global_stats", "cudnn_off", "min_calib_range",
                    "max_calib_range", "ndev", "key"});
  }
  int64_t num_visible() const { return output_mean_var ? 3 : 1; }

  double eps = 1e-3;
  bool fix_gamma = true;
  bool output_mean_var = false;
  int64_t axis = 1;
};

// One channel's output is (x - mean) * scale + beta, or with fewer good digits x * scale + shift.
template <typename T>
struct BatchNormTerms {
  OPREG_HD BatchNormTerms(const BatchNormParams& p, int64_t c, const T* gamma, const T* beta,
                          const T* mean, const T* variance)
      : inverse_deviation(1 / std::sqrt(variance[c] + p.eps)),
        scale(p.fix_gamma ? inverse_deviation : inverse_deviation * gamma[c]),
        shift(beta[c] - mean[c] * scale) {}

  double inverse_deviation;
  double scale;
  double shift;
};

struct BatchNormDesc {
  static constexpr const char* kKind = "batch norm";
  BatchNormParams params;
  FusedActivation activation;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_BATCH_NORM_H_
