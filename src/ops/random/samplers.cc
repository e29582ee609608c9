// Draws from uniform and normal distributions. Each has two parameters, which are numbers or
// tensors.
#include <array>
#include <cmath>
#include <numbers>

#include "base/elements.h"
#include "device/random.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"
#include "ops/create/create.h"

namespace opreg::ops {
namespace {

struct Uniform {
  static constexpr const char* kName = "uniform";
  static constexpr const char* kSummary = "Draws evenly from [low, high).";
  static constexpr std::array<const char*, 2> kKeys = {"low", "high"};
  static constexpr std::array<const char*, 2> kInputs = kKeys;
  static constexpr bool kShowsNoise = false;

  // Cut to the precision of the output, which would otherwise round some draws up to 1.
  static double Noise(const RandomStream& stream, int64_t index, DType dtype) {
    const double steps = dtype == DType::kFloat64   ? 0x1p53
                         : dtype == DType::kFloat32 ? 0x1p24
                                                    : 0x1p11;
    return std::floor(stream.Uniform(index) * steps) / steps;
  }
  static double Draw(double low, double high, double noise) { return low + (high - low) * noise; }
};

struct Normal {
  static constexpr const char* kName = "normal";
  static constexpr const char* kSummary = "Draws from a normal distribution.";
  static constexpr std::array<const char*, 2> kKeys = {"loc", "scale"};
  static constexpr std::array<const char*, 2> kInputs = {"mu", "sigma"};
  static constexpr bool kShowsNoise = true;

  // Box and Muller's transform.
  static double Noise(const RandomStream& stream, int64_t index, DType /*dtype*/) {
    return std::sqrt(-2 * std::log(1 - stream.Uniform(2 * index))) *
           std::cos(2 * std::numbers::pi * stream.Uniform(2 * index + 1));
  }
  static double Draw(double mean, double deviation, double noise) {
    Require(deviation >= 0, "a standard deviation is ", deviation, ", but must be at least 0");
    return mean + deviation * noise;
  }
};

// How the spellings of a sampler take their parameters and their shape.
enum class Form {
  kPlain,       // Numbers. The shape is given, or inferred from what uses the output.
  kLike,        // Numbers. The shape and dtype are an input's.
  kPerElement,  // Tensors. The shape is theirs, followed by the given one.
  kNumpy,       // Either. They broadcast together, and to the shape if one is given.
  kNumpyBatch,  // Either. The given shape is followed by that to which they broadcast.
};

struct Sampling {
  int64_t num_tensors() const { return int64_t{!numbers[0]} + int64_t{!numbers[1]}; }

  Form form = Form::kPlain;
  std::array<std::optional<float>, 2> numbers = {0, 1};  // Empty if the parameter is an input.
  std::optional<Ints> shape = std::nullopt;
  std::optional<DType> dtype = std::nullopt;
};

bool IsNumpy(Form form) { return form == Form::kNumpy || form == Form::kNumpyBatch; }

void Declare(Fields& fields, const std::array<const char*, 2>& keys, Sampling& s) {
  for (size_t i = 0; i < keys.size(); ++i) {
    if (s.form == Form::kPerElement) {
      s.numbers[i].reset();
    } else if (IsNumpy(s.form)) {
      fields.Required(keys[i], s.numbers[i], "A parameter, or None to take it from an input.");
    } else {
      float number = s.numbers[i].value_or(0);
      fields.Optional(keys[i], number, "A parameter of the distribution.");
      s.numbers[i] = number;
    }
  }
  if (s.form == Form::kLike) return;
  fields.Optional(IsNumpy(s.form) ? "size" : "shape", s.shape, "The shape of the draws.")
      .AtLeast(s.form == Form::kPlain ? kUnknownExtent : 0);
  fields.Optional("dtype", s.dtype, "Of the output. By default float32.");
  fields.Ignored({"ctx"});
}

void InferSamplerShapes(ShapeInference& shapes) {
  const auto& s = shapes.params<Sampling>();
  if (s.form == Form::kLike) return shapes.UnifyAll();
  if (s.form == Form::kPlain) return InferGivenShape(shapes, s.shape);
  if (s.form == Form::kPerElement) {
    shapes.set_in(1, shapes.in(0));
    shapes.set_in(0, shapes.in(1));
  }
  if (!shapes.inputs_known()) return;
  const Shape given(s.shape.value_or(Ints()));
  Shape shape;
  for (int i = 0; i < shapes.num_inputs(); ++i) shape = BroadcastShape(shape, shapes.in(i));
  if (s.form == Form::kPerElement) {
    shape.Append(given);
  } else if (s.form == Form::kNumpyBatch) {
    shape = Shape(given).Append(shape);
  } else if (s.shape) {
    Require(BroadcastShape(shape, given) == given, "parameters of shape ", shape,
            " do not broadcast to ", given);
    shape = given;
  }
  for (int i = 0; i < shapes.num_outputs(); ++i) shapes.set_out(i, OrOneElement(shapes, shape));
}

void InferSamplerTypes(TypeInference& types) {
  const auto& s = types.params<Sampling>();
  if (s.form == Form::kLike) types.UnifyAll();
  if (s.dtype) types.set_out(0, *s.dtype);
  if (types.num_outputs() > 1) types.set_out(1, DType::kFloat32);
  Require(types.out() == DType::kUnknown || IsFloat(types.out()),
          "its output must be a float, but would be ", types.out());
}

template <typename Distribution>
Kernel BuildSampler(KernelSetup& setup) {
  constexpr int64_t kDrawCost = 50;
  const auto& s = setup.params<Sampling>();
  const Shape& shape = setup.out().shape;
  std::array<int, 2> inputs = {0, s.numbers[0] ? 0 : 1};
  std::array<DType, 2> dtypes = {};
  std::array<Strides, 2> strides;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape parameter = s.numbers[i] ? Shape() : setup.in(inputs[i]).shape;
    while (s.form == Form::kPerElement && parameter.rank() < shape.rank()) parameter.Append(1);
    strides[i] = BroadcastStrides(parameter, shape);
    if (!s.numbers[i]) dtypes[i] = setup.in(inputs[i]).dtype;
  }
  const RowWalk walk(shape, strides[0], strides[1]);
  return [=, numbers = s.numbers, dtype = setup.out().dtype](const KernelCall& call) {
    const auto parameter = [&](int i, int64_t index) -> double {
      if (const std::optional<float> number = numbers[i]) return *number;
      const int64_t at =
          walk.RowStart(i, index / walk.row_length()) + index % walk.row_length() * walk.step(i);
      return LoadElement<double>(call.in(inputs[i]), dtypes[i], at);
    };
    const RandomStream stream = RandomStream::Next();
    call.ParallelFor(walk.rows() * walk.row_length(), kDrawCost, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const double noise = Distribution::Noise(stream, i, dtype);
        StoreElement(call.out(), dtype, i,
                     Distribution::Draw(parameter(0, i), parameter(1, i), noise));
        if (auto* shown = call.out<float>(1)) shown[i] = static_cast<float>(noise);
      }
    });
  };
}

// For an operator that has its inputs already.
OpDef DefineSampler(OpDef op, Form form, const std::array<const char*, 2>& keys,
                    KernelBuilder build) {
  const auto parse = [=](NodeAttrs* attrs) {
    Sampling sampling{form};
    Fields fields(attrs->dict);
    Declare(fields, keys, sampling);
    fields.RejectUnknownKeys();
    attrs->parsed = sampling;
  };
  std::vector<Argument> documentation;
  Sampling defaults{form};
  Fields fields(documentation);
  Declare(fields, keys, defaults);
  return op.parser(parse, std::move(documentation))
      .shapes(InferSamplerShapes)
      .types(InferSamplerTypes)
      .set(kIsRandom, [](const NodeView& /*node*/) { return true; })
      .kernel(std::move(build));
}

template <typename Distribution>
void DefineAllForms(Transaction& tx) {
  const std::string name = Distribution::kName;
  const auto start = [&](const std::string& full_name, const char* how) {
    return OpDef(tx, full_name, Str(Distribution::kSummary, how));
  };
  const auto finish = [](const OpDef& op, Form form) {
    return DefineSampler(op, form, Distribution::kKeys, BuildSampler<Distribution>);
  };
  finish(start("_random_" + name, "").inputs({}), Form::kPlain).aliases({name, "random_" + name});
  finish(start("_random_" + name + "_like", " The shape is that of the data.").inputs({"data"}),
         Form::kLike)
      .ignored_inputs({0});
  finish(start("_sample_" + name, " Each element of the inputs gets draws of the given shape.")
             .inputs({Distribution::kInputs[0], Distribution::kInputs[1]}),
         Form::kPerElement)
      .aliases({"sample_" + name});
  for (const bool batch : {false, true}) {
    OpDef op = batch ? start("_npi_" + name + "_n", " The size goes before the parameters' shape.")
                     : start("_npi_" + name, " The parameters broadcast to the size.");
    op.inputs({"input1", "input2"}, CountOf(&Sampling::num_tensors));
    if (Distribution::kShowsNoise) op.outputs({"output0", "output1"}).visible_outputs(1);
    finish(op, batch ? Form::kNumpyBatch : Form::kNumpy);
  }
}

}  // namespace

void RegisterSamplers(Transaction& tx) {
  DefineAllForms<Uniform>(tx);
  DefineAllForms<Normal>(tx);
}

}  // namespace opreg::ops
