// Layers of LSTM, GRU or plain recurrent cells.
#include "ops/sequence/rnn.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/integers.h"
#include "graph/training.h"
#include "opreg/primitive.h"
#include "ops/common/flops.h"
#include "ops/common/matmul.h"
#include "ops/common/reals.h"
#include "ops/common/rules.h"
#include "ops/sequence/rnn_params.h"

namespace opreg::ops {
namespace {

enum Input { kData, kParameters, kState };

Names RnnInputs(const NodeAttrs& attrs) {
  const auto& p = attrs.params<RnnParams>();
  Names names = {"data", "parameters", "state"};
  if (p.mode == RnnParams::kLstm) names.emplace_back("state_cell");
  if (p.use_lengths) names.emplace_back("sequence_length");
  return names;
}

template <typename T>
class RnnKernel {
 public:
  RnnKernel(KernelSetup& setup, const RnnRoutines<T>& routines)
      : p_(setup.params<RnnParams>()),
        routines_(routines),
        steps_(setup.in(kData).shape[0]),
        batch_(setup.in(kData).shape[1]),
        length_dtype_(setup.in(setup.num_inputs() - 1).dtype) {
    const auto reserve = [&](int64_t rows, int64_t columns) {
      return setup.ReserveScratch(CheckedProduct({rows, columns, sizeof(T)}));
    };
    for (int64_t direction = 0; direction < p_.directions(); ++direction) {
      memories_.push_back({reserve(steps_ * batch_, p_.gates()), reserve(batch_, p_.gates()),
                           reserve(batch_, p_.width()), reserve(batch_, p_.hidden),
                           reserve(batch_, p_.hidden), reserve(batch_, p_.projection.value_or(0))});
    }
    between_layers_ = reserve(p_.layers > 1 ? steps_ * batch_ : 0, p_.directions() * p_.width());

    const auto product = [&](const RnnWeights& weights) -> Product {
      if (weights.rows > 0 && weights.columns > 0) return routines.build_product(setup, weights);
      return [](const KernelCall&, const T*, const T*, T*, int64_t) {};
    };
    const ParameterLayout layout(p_, setup.in(kData).shape[2]);
    for (const ParameterLayout::Sweep& at : layout.sweeps) {
      sweeps_.push_back(
          {product({steps_ * batch_, at.input_width, p_.gates(), at.input_weights}),
           product({batch_, p_.width(), p_.gates(), at.state_weights}),
           product({batch_, p_.hidden, p_.projection.value_or(0), at.projection_weights}),
           at.biases});
    }
  }

  void operator()(const KernelCall& call) const {
    // Each direction gets a thread to itself if a step is too short to share out, or if there are
    // only two threads anyway.
    constexpr double kLongStep = 1 << 20;
    const double step_cost = 1.0 * batch_ * p_.width() * p_.gates();
    KernelCall alone = call;
    alone.lanes.count = 1;
    const T* x = call.in<T>(kData);
    for (int64_t layer = 0; layer < p_.layers; ++layer) {
      // Layers take turns with two buffers, so that the last one writes the output.
      T* y = (p_.layers - layer) % 2 == 1 ? call.out<T>() : call.get<T>(between_layers_);
      const auto run = [&](const KernelCall& part, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) RunSweep(part, layer * p_.directions() + i, x, y);
      };
      if (p_.bidirectional && (step_cost < kLongStep || call.lanes.count == 2)) {
        call.ParallelFor(2, static_cast<int64_t>(std::min(steps_ * step_cost / 8, 1e9)),
                         [&](int64_t begin, int64_t end) { run(alone, begin, end); });
      } else {
        run(call, 0, p_.directions());
      }
      x = y;
    }
  }

 private:
  using Product = typename RnnRoutines<T>::Product;

  // One direction of one layer.
  struct Sweep {
    Product of_input;  // For all steps at once.
    Product of_state;
    Product projection;
    int64_t biases;
  };

  // Of one direction.
  struct Memory {
    Scratch from_input;  // The input's share of all gates, at all steps.
    Scratch from_state;  // The state's share, at one step.
    Scratch state;
    Scratch cells;
    Scratch unprojected;
    Scratch projected;
  };

  void RunSweep(const KernelCall& call, int64_t index, const T* x, T* y) const {
    const int64_t direction = index % p_.directions();
    const Sweep& sweep = sweeps_[index];
    const Memory& memory = memories_[direction];
    T* const states[] = {call.get<T>(memory.state), call.get<T>(memory.cells)};
    const int64_t sizes[] = {batch_ * p_.width(), batch_ * p_.hidden};
    for (int i = 0; i < p_.num_states(); ++i) {
      std::copy_n(call.in<T>(kState + i) + index * sizes[i], sizes[i], states[i]);
    }
    sweep.of_input(call, x, call.in<T>(kParameters) + sweep.biases, call.get<T>(memory.from_input),
                   0);
    for (int64_t i = 0; i < steps_; ++i) {
      RunStep(call, sweep, memory, direction == 0 ? i : steps_ - 1 - i, y + direction * p_.width());
    }
    for (int i = 0; p_.state_outputs && i < p_.num_states(); ++i) {
      std::copy_n(states[i], sizes[i], call.out<T>(1 + i) + index * sizes[i]);
    }
  }

  void RunStep(const KernelCall& call, const Sweep& sweep, const Memory& memory, int64_t step,
               T* y) const {
    constexpr int64_t kGateCost = 2;
    const auto is_within_length = [&](int64_t sample) {
      return !p_.use_lengths ||
             step < LoadElement<int64_t>(call.inputs.back(), length_dtype_, sample);
    };
    const int64_t width = p_.width();
    T* state = call.get<T>(memory.state);
    T* fresh = call.get<T>(memory.unprojected);
    sweep.of_state(call, state, call.in<T>(kParameters) + sweep.biases + p_.gates(),
                   call.get<T>(memory.from_state), step);
    call.ParallelFor(batch_, kGateCost * p_.gates(), [&](int64_t begin, int64_t end) {
      for (int64_t n = begin; n < end; ++n) {
        if (!is_within_length(n)) {
          std::fill_n(fresh + n * p_.hidden, p_.hidden, 0);
          continue;
        }
        RunCells(call.get<T>(memory.from_input) + (step * batch_ + n) * p_.gates(),
                 call.get<T>(memory.from_state) + n * p_.gates(), state + n * width,
                 call.get<T>(memory.cells) + n * p_.hidden, fresh + n * p_.hidden);
      }
    });
    if (p_.projection) {
      sweep.projection(call, fresh, nullptr, call.get<T>(memory.projected), step);
      fresh = call.get<T>(memory.projected);
    }
    for (int64_t n = 0; n < batch_; ++n) {
      std::copy_n(fresh + n * width, width, y + (step * batch_ + n) * p_.directions() * width);
      if (is_within_length(n)) std::copy_n(fresh + n * width, width, state + n * width);
    }
  }

  void Add(const T* x, T* y, int64_t count) const { routines_.add(x, 1, y, 1, y, count); }
  void Multiply(const T* x, T* y) const { routines_.multiply(x, 1, y, 1, y, p_.hidden); }

  // For one sample. `gates` has the input's share of them, and is overwritten.
  void RunCells(T* gates, const T* of_state, const T* state, T* cells, T* y) const {
    const int64_t size = p_.hidden;
    Add(of_state, gates, p_.mode == RnnParams::kGru ? 2 * size : p_.gates());
    switch (p_.mode) {
      case RnnParams::kRelu:
        std::transform(gates, gates + size, y, Relu<T>);
        return;
      case RnnParams::kTanh:
        return routines_.tanh(gates, y, size);
      case RnnParams::kLstm:
        return RunLstm(gates, cells, y);
      case RnnParams::kGru:
        return RunGru(gates, of_state + 2 * size, state, y);
    }
  }

  void RunLstm(T* gates, T* cells, T* y) const {
    const int64_t size = p_.hidden;
    const T* input = gates;
    const T* forget = gates + size;
    T* candidate = gates + 2 * size;
    T* output = gates + 3 * size;
    routines_.sigmoid(gates, gates, 2 * size);
    routines_.tanh(candidate, candidate, size);
    routines_.sigmoid(output, output, size);
    Multiply(forget, cells);
    Multiply(input, candidate);
    Add(candidate, cells, size);
    if (p_.clip_min && p_.clip_max) {
      for (int64_t i = 0; i < size; ++i) {
        const double cell = p_.clip_nan && std::isnan(cells[i]) ? *p_.clip_min : cells[i];
        cells[i] = static_cast<T>(std::clamp(cell, *p_.clip_min, *p_.clip_max));
      }
    }
    routines_.tanh(cells, y, size);
    Multiply(output, y);
  }

  void RunGru(T* gates, const T* candidate_of_state, const T* state, T* y) const {
    const int64_t size = p_.hidden;
    const T* reset = gates;
    const T* keep = gates + size;
    T* candidate = gates + 2 * size;
    routines_.sigmoid(gates, gates, 2 * size);
    for (int64_t i = 0; i < size; ++i) candidate[i] += reset[i] * candidate_of_state[i];
    routines_.tanh(candidate, candidate, size);
    for (int64_t i = 0; i < size; ++i) y[i] = (1 - keep[i]) * candidate[i] + keep[i] * state[i];
  }

  RnnParams p_;
  RnnRoutines<T> routines_;
  int64_t steps_;
  int64_t batch_;
  DType length_dtype_;
  std::vector<Sweep> sweeps_;
  std::vector<Memory> memories_;
  Scratch between_layers_;
};

template <typename T>
typename RnnRoutines<T>::Product BuildStepProduct(const Multiplier<T>& multiplier,
                                                  KernelSetup& setup, const RnnWeights& w) {
  const ProductStep<T> step(setup,
                            {.rows = w.rows,
                             .depth = w.depth,
                             .columns = w.columns,
                             .a = {w.depth},
                             .b = {.row_stride = 1, .column_stride = w.depth, .first = w.first},
                             .c = {w.columns},
                             .packed_input = kParameters},
                            multiplier);
  return [=](const KernelCall& call, const T* a, const T* bias, T* c, int64_t /*turn*/) {
    step.Run(call, a, call.in<T>(kParameters), c);
    if (bias != nullptr) AddToRows(bias, w.rows, w.columns, c);
  };
}

template <typename T>
Kernel BuildPortableRnn(KernelSetup& setup) {
  return BuildRnn(setup, PortableMultiplier<T>());
}

// Each parameter is used once for each step and item.
double FlopsOfRnn(const NodeView& node) {
  return 2 * static_cast<double>(node.in(0).shape.size(0, 2)) * CountElements(node.in(1));
}

AttrDict RnnInTraining(const NodeAttrs& attrs) {
  float chance = 0;
  Fields(attrs.dict).Optional("p", chance, "");
  Require(chance == 0 || attrs.params<RnnParams>().layers == 1,
          "it would drop elements between its layers");
  return {};
}

}  // namespace

// The batch size may come from any input or output. Begin states seldom have their own.
void InferRnn(ShapeInference& shapes, const RnnParams& p) {
  RequireRank(shapes, kData, 3, 3);
  shapes.set_in(kData, Shape::OfRank(3));
  shapes.set_out(0, {shapes.in(kData)[0], shapes.in(kData)[1], p.directions() * p.width()});
  int64_t batch = shapes.out()[1];
  for (int round = 0; round < 2; ++round) {  // Again, in case only the last state knew it.
    for (int i = 0; i < p.num_states(); ++i) {
      shapes.set_in(kState + i, {p.layers * p.directions(), batch, i == 0 ? p.width() : p.hidden});
      if (p.state_outputs) shapes.Unify(kState + i, 1 + i);
      batch = shapes.in(kState + i)[1];
    }
  }
  shapes.set_in(kData, {shapes.out()[0], batch, kUnknownExtent});
  shapes.set_out(0, shapes.out().With(1, batch));
  if (p.use_lengths) shapes.set_in(shapes.num_inputs() - 1, {batch});
  if (const int64_t width = shapes.in(kData)[2]; width != kUnknownExtent) {
    shapes.set_in(kParameters, {ParameterLayout(p, width).size});
  }
}

template <typename T>
Kernel BuildRnn(KernelSetup& setup, const RnnRoutines<T>& routines) {
  return RnnKernel<T>(setup, routines);
}

template <typename T>
Kernel BuildRnn(KernelSetup& setup, const Multiplier<T>& multiplier) {
  constexpr auto kSigmoid = [](T x) { return Sigmoid(x); };
  constexpr auto kTanh = [](T x) { return std::tanh(x); };
  return RnnKernel<T>(
      setup, {std::bind_front(BuildStepProduct<T>, multiplier), MapRow<decltype(kSigmoid), T>,
              MapRow<decltype(kTanh), T>, ZipRows<std::plus<>, T>, ZipRows<std::multiplies<>, T>});
}

template Kernel BuildRnn(KernelSetup&, const RnnRoutines<float>&);
template Kernel BuildRnn(KernelSetup&, const Multiplier<double>&);

void RegisterRnn(Transaction& tx) {
  OpDef(tx, "RNN",
        "Recurrent layers over data of shape (steps, batch, features). States have shape (layers "
        "* directions, batch, width).")
      .aliases({"_npx_rnn"})
      .inputs({"data", "parameters", "state", "state_cell", "sequence_length"}, FNames(RnnInputs))
      .params<RnnParams>()
      .outputs({"output", "state_output", "statecell_output"}, CountOf(&RnnParams::num_outputs))
      .shapes([](ShapeInference& shapes) { InferRnn(shapes, shapes.params<RnnParams>()); })
      .types([](TypeInference& types) {
        LeadingFloats(types, kState + types.params<RnnParams>().num_states());
      })
      .set(kFlops, FlopsOfRnn)
      .set(kInTraining, RnnInTraining)
      .primitive(ParamsOf<RnnParams>)
      .kernel(ByRealType(BuildPortableRnn<float>, BuildPortableRnn<double>), HasRealData);
}

}  // namespace opreg::ops
