// The windows of signal processing that are sums of cosines.
#include <cmath>
#include <numbers>

#include "ops/create/create.h"

namespace opreg::ops {
namespace {

struct WindowParams : Created {
  void Declare(Fields& fields) {
    fields.Required("M", length, "The number of points. None if it is negative.");
    DeclareType(fields);
  }
  void Check() { length = std::max<int64_t>(length, 0); }
  int64_t length = 0;
};

// a0 - a1 * cos(t) + a2 * cos(2 * t), for t from 0 to 2 pi.
void DefineCosineWindow(Transaction& tx, const char* name, const char* title, double a0, double a1,
                        double a2 = 0) {
  const auto build = [=](KernelSetup& setup) {
    const auto steps = static_cast<double>(setup.out().shape[0] - 1);
    return Generate(setup, [=] OPREG_HD(int64_t i) {
      const double t = 2 * std::numbers::pi * static_cast<double>(i) / steps;
      return steps == 0 ? 1 : a0 - a1 * std::cos(t) + a2 * std::cos(2 * t);
    });
  };
  DefineCreation<WindowParams>(tx, name, Str("The ", title, " window."))
      .output_shape(
          [](const ShapeInference& shapes) { return Shape{shapes.params<WindowParams>().length}; })
      .kernel(build);
}

}  // namespace

void RegisterWindows(Transaction& tx) {
  DefineCosineWindow(tx, "_npi_hanning", "Hann", 0.5, 0.5);
  DefineCosineWindow(tx, "_npi_hamming", "Hamming", 0.54, 0.46);
  DefineCosineWindow(tx, "_npi_blackman", "Blackman", 0.42, 0.5, 0.08);
}

}  // namespace opreg::ops
