// The discrete Fourier transform along the last axis, from Eigen. Complex numbers are pairs of
// neighbouring elements. MXNet has these operators only on a GPU.
#include <complex>
#include <unsupported/Eigen/FFT>

#include "base/elements.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct FourierParams {
  static void Declare(Fields& fields) { fields.Ignored({"compute_size"}); }
};

Shape ShapeOfFourier(const ShapeInference& shapes, bool inverse) {
  RequireRank(shapes, 0, 1);
  const Shape input = shapes.in(0);
  Require(!inverse || input.back() % 2 == 0, "the last extent of shape ", input,
          " must be even, since it holds pairs");
  return input.With(input.rank() - 1, inverse ? input.back() / 2 : input.back() * 2);
}

Kernel BuildFourier(KernelSetup& setup, bool inverse) {
  using Complex = std::complex<double>;
  constexpr int64_t kCostPerPoint = 64;
  const Shape& reals = (inverse ? setup.out() : setup.in(0)).shape;
  const int64_t n = reals.back();
  setup.ReserveLaneScratch(2 * n * int64_t{sizeof(Complex)});
  return [=, rows = reals.size() / n, dtype = setup.out().dtype](const KernelCall& call) {
    call.ParallelFor(rows, n * kCostPerPoint, [&](int64_t begin, int64_t end, std::byte* scratch) {
      Eigen::FFT<double> fft;  // It has scratch memory inside, so threads cannot share one.
      auto* from = reinterpret_cast<Complex*>(scratch);
      Complex* to = n == 1 ? from : from + n;  // Eigen cannot transform a single point.
      const auto x = [&](int64_t i) { return LoadElement<double>(call.in(0), dtype, i); };
      for (int64_t first = begin * n; first < end * n; first += n) {
        // The inverse is the conjugate of the transform of the conjugate.
        for (int64_t i = first; i < first + n; ++i) {
          from[i - first] = inverse ? Complex(x(2 * i), -x(2 * i + 1)) : x(i);
        }
        if (n > 1) fft.fwd(to, from, n);
        for (int64_t i = first; i < first + n; ++i) {
          StoreElement(call.out(), dtype, inverse ? i : 2 * i, to[i - first].real());
          if (!inverse) StoreElement(call.out(), dtype, 2 * i + 1, to[i - first].imag());
        }
      }
    });
  };
}

void DefineFourier(Transaction& tx, const char* name, const char* description, bool inverse) {
  OpDef(tx, name, description)
      .inputs({"data"})
      .params<FourierParams>()
      .output_shape([=](const ShapeInference& shapes) { return ShapeOfFourier(shapes, inverse); })
      .types(AllFloats)
      .kernel([=](KernelSetup& setup) { return BuildFourier(setup, inverse); });
}

}  // namespace

void RegisterFourier(Transaction& tx) {
  DefineFourier(tx, "_contrib_fft",
                "The Fourier transform along the last axis, as pairs (real, imaginary).", false);
  DefineFourier(tx, "_contrib_ifft",
                "The real part of the inverse of _contrib_fft, not divided by the length.", true);
}

}  // namespace opreg::ops
