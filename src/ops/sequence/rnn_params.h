#ifndef OPREG_OPS_SEQUENCE_RNN_PARAMS_H_
#define OPREG_OPS_SEQUENCE_RNN_PARAMS_H_

#include <optional>
#include <utility>
#include <vector>

#include "base/integers.h"
#include "opreg/params.h"

namespace opreg::ops {

struct RnnParams {
  static constexpr const char* kKind = "rnn";
  enum Mode { kRelu, kTanh, kLstm, kGru };
  static constexpr int kMostLayers = 1024;

  void Declare(Fields& fields) {
    fields.Required("state_size", hidden, "The number of cells in a layer.").AtLeast(1);
    fields.Required("num_layers", layers, "The number of layers.").AtLeast(1).AtMost(kMostLayers);
    fields.Required("mode", mode, {"rnn_relu", "rnn_tanh", "lstm", "gru"}, "The kind of cell.");
    fields.Optional("bidirectional", bidirectional, "Each layer also reads the steps backwards.");
    fields.Optional("state_outputs", state_outputs, "Also give the final states.");
    fields.Optional("projection_size", projection, "LSTM: project each output to this width.")
        .AtLeast(1);
    fields.Optional("lstm_state_clip_min", clip_min, "LSTM: the lowest value of a cell.");
    fields.Optional("lstm_state_clip_max", clip_max, "LSTM: the highest value of a cell.");
    fields.Optional("lstm_state_clip_nan", clip_nan,
                    "With clipping: NaN becomes the lowest value.");
    fields.Optional("use_sequence_length", use_lengths,
                    "Steps beyond a sequence's length give 0 and leave its state as it is.");
    fields.Ignored({"p"});
  }
  void Check() const {
    Require(mode == kLstm || (!projection && !clip_min), "only an LSTM can project or clip");
    Require(clip_min.has_value() == clip_max.has_value() && clip_min <= clip_max,
            "clipping needs a lowest value and a highest one that is not below it");
  }

  int num_states() const { return mode == kLstm ? 2 : 1; }
  int64_t num_outputs() const { return state_outputs ? 1 + num_states() : 1; }
  int64_t directions() const { return bidirectional ? 2 : 1; }
  int64_t gates() const { return hidden * (mode == kLstm ? 4 : mode == kGru ? 3 : 1); }
  int64_t width() const { return projection.value_or(hidden); }  // Of one direction's output.

  int64_t hidden = 1;
  int64_t layers = 1;
  Mode mode = kLstm;
  bool bidirectional = false;
  bool state_outputs = false;
  std::optional<int64_t> projection;
  std::optional<double> clip_min;
  std::optional<double> clip_max;
  bool clip_nan = false;
  bool use_lengths = false;
};

// Where the parts of the parameter vector start: all weights, and then all biases, each by layer
// and then by direction.
struct ParameterLayout {
  struct Sweep {
    int64_t input_width;
    int64_t input_weights;
    int64_t state_weights;
    int64_t projection_weights;
    int64_t biases;  // Those of the input, and then those of the state.
  };

  ParameterLayout(const RnnParams& p, int64_t data_width) {
    for (int64_t i = 0; i < p.layers * p.directions(); ++i) {
      Sweep& sweep = sweeps.emplace_back();
      sweep.input_width = i < p.directions() ? data_width : p.directions() * p.width();
      sweep.input_weights = Take(p.gates(), sweep.input_width);
      sweep.state_weights = Take(p.gates(), p.width());
      sweep.projection_weights = Take(p.projection.value_or(0), p.hidden);
    }
    for (Sweep& sweep : sweeps) sweep.biases = Take(2, p.gates());
  }

  int64_t Take(int64_t rows, int64_t columns) {
    const int64_t count = CheckedProduct({rows, columns});
    Require(count <= kMaxExtent - size, "it would have more than ", kMaxExtent, " parameters");
    return std::exchange(size, size + count);
  }

  std::vector<Sweep> sweeps;
  int64_t size = 0;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_SEQUENCE_RNN_PARAMS_H_
