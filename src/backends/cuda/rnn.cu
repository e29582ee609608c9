// Recurrent layers. cuBLAS computes the gates, of both directions at once, and a kernel with a
// thread for each cell does the rest of a step.
#include <cmath>

#include "backends/cuda/elementwise.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/launch.cuh"
#include "backends/cuda/matmul.h"
#include "ops/common/elementwise.h"
#include "ops/sequence/rnn_params.h"

namespace opreg::cuda {
namespace {

using ops::RnnParams;

// One step of one layer. Its tensors begin with the axes (direction, sample), but for these two:
struct RnnStep {
  struct Place {
    uint32_t direction;
    uint32_t sample;
    uint32_t unit;
    int64_t step;
    bool counts;  // False beyond the length of its sequence.
  };

  OPREG_DEVICE Place Locate(uint32_t i, const Divisor& units) const {
    const uint32_t row = units.Quotient(i);
    const uint32_t direction = batch.Quotient(row);
    const uint32_t sample = batch.Remainder(row);
    const int64_t step = direction == 0 ? number : steps - 1 - number;
    return {direction, sample, units.Remainder(i), step,
            !lengths || step < LoadElement<int64_t>(lengths.data, lengths.dtype, sample)};
  }

  // Makes `value` the output at that place, and element i of the state.
  OPREG_DEVICE void Emit(uint32_t i, const Place& at, float value) const {
    const int64_t row = (at.step * batch.value() + at.sample) * directions + at.direction;
    output.Set(row * width.value() + at.unit, at.counts ? value : 0);
    if (at.counts) state.Set(i, value);
  }

  Operand output;    // (step, sample, direction, unit)
  Operand of_input;  // (direction, step, sample, gate): the input's share of the gates.
  Operand of_state;
  Operand biases;
  Operand state;
  Operand cells;
  Operand unprojected;  // Null without a projection,
  Operand projected;    // as is this.
  Operand lengths;

  int64_t number;
  int64_t steps;
  int64_t directions;
  int64_t gates;
  Divisor batch;
  Divisor hidden;
  Divisor width;
  RnnParams::Mode mode;
  FusedActivation cell_range;
  bool clips_nan;
};

struct RunCells {
  OPREG_DEVICE void operator()(uint32_t i, const Operands& /*unused*/) const {
    const RnnStep::Place at = s.Locate(i, s.hidden);
    const float value = at.counts ? Advance(i, at) : 0;
    if (s.unprojected) {
      s.unprojected.Set(i, value);
    } else {
      s.Emit(i, at, value);
    }
  }

  OPREG_DEVICE float Advance(uint32_t i, const RnnStep::Place& at) const {
    const int64_t batch = s.batch.value();
    const int64_t size = s.hidden.value();
    const int64_t bias = at.direction * 2 * s.gates + at.unit;
    const auto of_input = [&](int gate) {
      const int64_t row = (at.direction * s.steps + at.step) * batch + at.sample;
      return s.of_input[row * s.gates + gate * size + at.unit] + s.biases[bias + gate * size];
    };
    const auto of_state = [&](int gate) {
      const int64_t row = at.direction * batch + at.sample;
      return s.of_state[row * s.gates + gate * size + at.unit] +
             s.biases[bias + s.gates + gate * size];
    };
    const auto gate = [&](int number) { return of_input(number) + of_state(number); };

    if (s.mode == RnnParams::kLstm) {
      float cell = ops::Sigmoid(gate(1)) * s.cells[i] + ops::Sigmoid(gate(0)) * std::tanh(gate(2));
      cell = s.clips_nan && std::isnan(cell) ? s.cell_range.low : s.cell_range(cell);
      s.cells.Set(i, cell);
      return ops::Sigmoid(gate(3)) * std::tanh(cell);
    }
    if (s.mode == RnnParams::kGru) {
      const float keep = ops::Sigmoid(gate(1));
      const float candidate = std::tanh(of_input(2) + ops::Sigmoid(gate(0)) * of_state(2));
      return (1 - keep) * candidate + keep * s.state[i];
    }
    return s.mode == RnnParams::kRelu ? ops::Relu(gate(0)) : std::tanh(gate(0));
  }

  RnnStep s;
};

struct EmitProjected {
  OPREG_DEVICE void operator()(uint32_t i, const Operands& /*unused*/) const {
    s.Emit(i, s.Locate(i, s.width), s.projected[i]);
  }
  RnnStep s;
};

// Gates and cells are float32. What goes into a product has the dtype of the data.
class RecurrentKernel {
 public:
  RecurrentKernel(KernelSetup& setup, const RnnParams& p)
      : p_(p),
        operands_(setup),
        steps_(setup.in(kData).shape[0]),
        batch_(setup.in(kData).shape[1]) {
    const int64_t rows = p.directions() * batch_;
    const auto reserve = [&](int64_t count, int64_t columns) {
      return setup.ReserveScratch(CheckedProduct({count, columns, sizeof(float)}));
    };
    of_input_ = reserve(rows * steps_, p.gates());
    of_state_ = reserve(rows, p.gates());
    state_ = reserve(rows, p.width());
    cells_ = reserve(rows, p.hidden);
    unprojected_ = reserve(rows, p.hidden);
    projected_ = reserve(rows, p.width());
    between_layers_ = reserve(p.layers > 1 ? rows * steps_ : 0, p.width());

    const ops::ParameterLayout layout(p, setup.in(kData).shape[2]);
    for (int64_t layer = 0; layer < p.layers; ++layer) {
      const auto& first = layout.sweeps[layer * p.directions()];
      const auto& last = layout.sweeps[(layer + 1) * p.directions() - 1];
      // Weights are stored as (columns, depth). Both directions read the same input.
      const auto product = [&](int64_t height, int64_t depth, int64_t columns, int64_t weights,
                               bool is_shared) {
        const int64_t apart = last.input_weights - first.input_weights;
        return Gemm::Of(setup, {height,
                                depth,
                                columns,
                                {depth, 1, {is_shared ? 0 : height * depth}},
                                {1, depth, {apart}, weights},
                                {columns, 1, {height * columns}},
                                {p.directions()}})
            .value();
      };
      layers_.push_back(
          {product(steps_ * batch_, first.input_width, p.gates(), first.input_weights, true),
           product(batch_, p.width(), p.gates(), first.state_weights, false),
           product(batch_, p.hidden, p.width(), first.projection_weights, false), first.biases});
    }
  }

  void operator()(const KernelCall& call) const {
    const Operands t = operands_.At(call);
    RnnStep s = StepIn(call, t);
    Operand x = t.in[kData];
    for (int64_t layer = 0; layer < p_.layers; ++layer) {
      // Layers take turns with two buffers, so that the last one writes the output.
      const bool writes_output = (p_.layers - layer) % 2 == 1;
      s.output = writes_output ? t.out[0] : Operand{call.get<void>(between_layers_), x.dtype};
      QueueLayer(call, t, layer, x, s);
      x = s.output;
    }
  }

 private:
  enum Input { kData, kParameters, kState };

  struct Layer {
    Gemm of_input;  // For all steps at once.
    Gemm of_state;
    Gemm projection;
    int64_t biases;
  };

  RnnStep StepIn(const KernelCall& call, const Operands& t) const {
    RnnStep s{};
    s.of_input = {call.get<void>(of_input_)};
    s.of_state = {call.get<void>(of_state_)};
    s.state = {call.get<void>(state_), t.out[0].dtype};
    s.cells = {call.get<void>(cells_)};
    if (p_.projection) {
      s.unprojected = {call.get<void>(unprojected_), t.out[0].dtype};
      s.projected = {call.get<void>(projected_)};
    }
    if (p_.use_lengths) s.lengths = t.in[kState + p_.num_states()];
    s.steps = steps_;
    s.directions = p_.directions();
    s.gates = p_.gates();
    s.batch = Divisor(batch_);
    s.hidden = Divisor(p_.hidden);
    s.width = Divisor(p_.width());
    s.mode = p_.mode;
    if (p_.clip_min && p_.clip_max) {
      s.cell_range = {1, static_cast<float>(*p_.clip_min), static_cast<float>(*p_.clip_max)};
      s.clips_nan = p_.clip_nan;
    }
    return s;
  }

  void QueueLayer(const KernelCall& call, const Operands& t, int64_t index, Operand x,
                  RnnStep s) const {
    const Layer& layer = layers_[index];
    const Operand parameters = t.in[kParameters];
    const Operand states[] = {s.state, s.cells};
    const int64_t sizes[] = {s.directions * batch_ * p_.width(), s.directions * batch_ * p_.hidden};
    const auto copy = [&](int state, Operand from, Operand to) {
      Affine({{sizes[state]}, 0}).Queue(call, from, {}, to);
    };
    for (int i = 0; i < p_.num_states(); ++i)
      copy(i, t.in[kState + i] + index * sizes[i], states[i]);
    layer.of_input.Queue(call, x, parameters, s.of_input);
    s.biases = parameters + layer.biases;
    for (s.number = 0; s.number < steps_; ++s.number) {
      layer.of_state.Queue(call, s.state, parameters, s.of_state);
      QueueElements(call, sizes[1], {}, RunCells{s});
      if (!p_.projection) continue;
      layer.projection.Queue(call, s.unprojected, parameters, s.projected);
      QueueElements(call, sizes[0], {}, EmitProjected{s});
    }
    for (int i = 0; p_.state_outputs && i < p_.num_states(); ++i) {
      copy(i, states[i], t.out[1 + i] + index * sizes[i]);
    }
  }

  RnnParams p_;
  Operands operands_;
  int64_t steps_;
  int64_t batch_;
  std::vector<Layer> layers_;
  Scratch of_input_;
  Scratch of_state_;
  Scratch state_;
  Scratch cells_;
  Scratch unprojected_;
  Scratch projected_;
  Scratch between_layers_;
};

Kernel BuildRecurrent(KernelSetup& setup, const RnnParams& p) { return RecurrentKernel(setup, p); }

}  // namespace

void AddRnnKernels(Transaction& tx) { AddKernel(tx, BuildRecurrent, kRealData, nullptr, "cublas"); }

}  // namespace opreg::cuda
