// The operators that draw each element from one of distributions.h, in all of MXNet's forms.
#include <algorithm>
#include <array>

#include "base/elements.h"
#include "opreg/rewriter.h"
#include "ops/common/rounded_to.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"
#include "ops/create/create.h"
#include "ops/random/distributions.h"
#include "ops/random/sampling.h"

namespace opreg::ops {
namespace {

// How the spellings of a sampler take their parameters and their shape.
enum class Form {
  kPlain,       // Numbers. The shape is given, or inferred from what uses the output.
  kLike,        // Numbers. The shape and dtype are an input's.
  kPerElement,  // Tensors. The shape is theirs, followed by the given one.
  kNumpy,       // Either. They broadcast together, and to the shape if one is given.
  kNumpyBatch,  // Either. The given shape is followed by that to which they broadcast.
};

// MXNet 2.0 puts this before a size, where 1.x had an operator of its own for kNumpyBatch.
constexpr int64_t kBatchMark = -2;

struct Sampling {
  void Declare(Fields& fields) {
    for (int i = 0; i < distribution->num_parameters(); ++i) {
      const Distribution::Parameter& parameter = distribution->parameters[i];
      numbers[i] = parameter.standard;
      if (form == Form::kPerElement) {
        numbers[i].reset();
      } else if (is_numpy()) {
        fields.Optional(parameter.key, numbers[i],
                        "A parameter, or None to take it from an input.");
      } else {
        fields.Optional(parameter.key, numbers[i].emplace(numbers[i].value_or(0)), "A parameter.");
      }
    }
    if (form != Form::kLike) DeclareOutput(fields);
  }
  void DeclareOutput(Fields& fields) {
    fields.Optional(is_numpy() ? "size" : "shape", shape, "The shape of the draws.");
    if (is_numpy() && shape && !shape->empty() && shape->front() == kBatchMark) {
      shape->erase(shape->begin());
      form = Form::kNumpyBatch;
    }
    fields.Optional("dtype", dtype, "Of the output. By default float32.");
    fields.Ignored({"ctx"});
  }

  bool is_numpy() const { return form == Form::kNumpy || form == Form::kNumpyBatch; }
  int64_t num_tensors() const { return int64_t{!numbers[0]} + int64_t{!numbers[1]}; }

  const Distribution* distribution = nullptr;
  Form form = Form::kPlain;
  std::array<std::optional<float>, 2> numbers = {0, 0};  // Empty if the parameter is an input.
  std::optional<Ints> shape = std::nullopt;
  std::optional<DType> dtype = std::nullopt;
};

struct BernoulliParams {
  void Declare(Fields& fields) {
    fields.Optional("prob", chance, "The chance of a 1, or None.");
    fields.Optional("logit", logit, "Its logit, or None. Without either, there is an input.");
    fields.Optional("is_logit", is_logit, "Whether the input holds logits.");
    sampling.DeclareOutput(fields);
  }
  void Check() {
    if (chance || logit) is_logit = !chance;
    sampling.distribution =
        is_logit ? &distributions::kBernoulliOfLogit : &distributions::kBernoulli;
    sampling.numbers[0] = is_logit ? logit : chance;
  }

  std::optional<float> chance;
  std::optional<float> logit;
  bool is_logit = false;
  Sampling sampling{.form = Form::kNumpy};
};

void InferSamplerShapes(ShapeInference& shapes) {
  const auto& s = shapes.params<Sampling>();
  if (s.form == Form::kLike) return shapes.UnifyAll();
  if (s.form == Form::kPlain) return InferGivenShape(shapes, s.shape);
  if (s.form == Form::kPerElement) {
    shapes.set_in(shapes.num_inputs() - 1, shapes.in(0));
    shapes.set_in(0, shapes.in(shapes.num_inputs() - 1));
  }
  if (!shapes.inputs_known()) return;
  const Shape given = ShapeOfDraws(s.shape);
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

// NaN passes, and gives NaN.
void RequireInDomain(const Distribution::Parameter& parameter, double value) {
  using enum Distribution::Domain;
  const Distribution::Domain domain = parameter.domain;
  const bool is_outside = (domain != kAny && value < 0) || (domain == kPositive && value == 0) ||
                          (domain == kProbability && value > 1);
  constexpr const char* kDemands[] = {"", "at least 0", "above 0", "from 0 to 1"};
  Require(!is_outside, "'", parameter.key, "' is ", value, ", but must be ", kDemands[domain]);
}

double DrawElement(const Distribution& distribution, Variates random, double first, double second,
                   DType dtype) {
  if ((distribution.traits & Distribution::kBelowSecond) == 0) {
    return distribution.draw(random, first, second);
  }
  constexpr int kMostTries = 8;  // The dtype may have no other number in the range.
  for (int tries = 0; tries < kMostTries; ++tries) {
    const double draw = distribution.draw(random, first, second);
    if (RoundedTo(dtype, draw) != RoundedTo(dtype, second)) return draw;
  }
  return first;
}

// A sampler's parameters, for each element of its output. Immutable and thread-safe.
class ParameterReader {
 public:
  explicit ParameterReader(const NodeView& node)
      : sampling_(node.params<Sampling>()),
        offsets_(node.out().shape, StridesOf(node, 0), StridesOf(node, 1)) {
    for (int i = 0; i < 2; ++i) {
      if (!sampling_.numbers[i]) dtypes_[i] = node.in(InputOf(i)).dtype;
    }
  }

  // Calls visit(element, first parameter, second parameter) for those in [begin, end).
  template <typename Visit>
  void ForEach(const KernelCall& call, int64_t begin, int64_t end, const Visit& visit) const {
    for (int64_t row = begin / offsets_.row_length(); begin < end; ++row) {
      const int64_t starts[] = {offsets_.RowStart(0, row), offsets_.RowStart(1, row)};
      const int64_t first = row * offsets_.row_length();
      for (; begin < std::min(end, first + offsets_.row_length()); ++begin) {
        const auto read = [&](int i) {
          return Read(call, i, starts[i] + (begin - first) * offsets_.step(i));
        };
        visit(begin, read(0), read(1));
      }
    }
  }

 private:
  int InputOf(int parameter) const { return sampling_.numbers[0] ? 0 : parameter; }

  Strides StridesOf(const NodeView& node, int parameter) const {
    const Shape& output = node.out().shape;
    Shape shape = sampling_.numbers[parameter] ? Shape() : node.in(InputOf(parameter)).shape;
    while (sampling_.form == Form::kPerElement && shape.rank() < output.rank()) shape.Append(1);
    return BroadcastStrides(shape, output);
  }

  double Read(const KernelCall& call, int parameter, int64_t at) const {
    const std::optional<float> number = sampling_.numbers[parameter];
    const double value =
        number ? *number : LoadElement<double>(call.in(InputOf(parameter)), dtypes_[parameter], at);
    // MXNet lets one odd element of such tensors spoil only its own draws.
    if (sampling_.form != Form::kPerElement) {
      RequireInDomain(sampling_.distribution->parameters[parameter], value);
    }
    return value;
  }

  Sampling sampling_;
  RowOffsets offsets_;
  std::array<DType, 2> dtypes_ = {};
};

Sampler BuildSampler(KernelSetup& setup) {
  const Distribution& distribution = *setup.params<Sampling>().distribution;
  const bool shows_noise =
      setup.num_outputs() > 1 && CountUses(setup.graph())[setup.node().outputs[1]] > 0;
  return [&distribution, shows_noise, parameters = ParameterReader(setup),
          count = setup.out().shape.size(),
          dtype = setup.out().dtype](const KernelCall& call, const RandomStream& stream) {
    const auto draw = [&](int64_t i, double first, double second) {
      Variates random(stream, i);
      StoreElement(call.out(), dtype, i, DrawElement(distribution, random, first, second, dtype));
      if (!shows_noise) return;
      const auto standard = [&](int k) { return distribution.parameters[k].standard.value_or(0); };
      call.out<float>(1)[i] = distribution.draw(random, standard(0), standard(1));
    };
    call.ParallelFor(count, kDrawCost, [&](int64_t begin, int64_t end) {
      parameters.ForEach(call, begin, end, draw);
    });
  };
}

OpDef DefineForm(Transaction& tx, const Distribution& distribution, Form form,
                 std::string_view name, std::string_view how) {
  OpDef op = DefineSampler(tx, name, Str("Draws ", distribution.summary, ".", how), BuildSampler);
  const Sampling blank{&distribution, form};
  Names inputs;
  for (int i = 0; i < distribution.num_parameters(); ++i) {
    inputs.push_back(blank.is_numpy() ? Str("input", i + 1) : distribution.parameters[i].input);
  }
  if (blank.is_numpy()) {
    op.inputs(inputs, CountOf(&Sampling::num_tensors));
    if ((distribution.traits & Distribution::kShowsNoise) != 0) {
      op.outputs({"output0", "output1"}).visible_outputs(1);
    }
  } else {
    op.inputs(form == Form::kPlain ? Names() : form == Form::kLike ? Names{"data"} : inputs);
  }

  const auto parse = [blank](NodeAttrs* attrs) {
    Sampling sampling = blank;
    Fields fields(attrs->dict);
    sampling.Declare(fields);
    fields.RejectUnknownKeys();
    attrs->parsed = sampling;
  };
  std::vector<Argument> documentation;
  Fields fields(documentation);
  Sampling(blank).Declare(fields);
  return op.parser(parse, std::move(documentation))
      .shapes(InferSamplerShapes)
      .types(InferSamplerTypes);
}

void DefineAllForms(Transaction& tx, const Distribution& distribution) {
  const std::string name = distribution.name;
  const auto define = [&](Form form, const std::string& full_name, std::string_view how) {
    return DefineForm(tx, distribution, form, full_name, how);
  };
  if ((distribution.traits & Distribution::kClassic) != 0) {
    OpDef plain = define(Form::kPlain, "_random_" + name, "").aliases({"random_" + name});
    define(Form::kLike, "_random_" + name + "_like", " The shape is that of the data.")
        .ignored_inputs({0});
    OpDef per_element = define(Form::kPerElement, "_sample_" + name,
                               " Each element of the inputs gets draws of the given shape.")
                            .aliases({"sample_" + name});
    if (name == "uniform" || name == "normal") plain.aliases({name});
    if (name == "poisson") {
      plain.aliases({"_npx_scalar_poisson"});
      per_element.aliases({"_npx_tensor_poisson"});
    }
  }
  if ((distribution.traits & Distribution::kNumpy) != 0) {
    define(Form::kNumpy, "_npi_" + name, " The parameters broadcast to the size.");
  }
  if ((distribution.traits & Distribution::kBatched) != 0) {
    define(Form::kNumpyBatch, "_npi_" + name + "_n",
           " The size goes before the parameters' shape.");
  }
}

}  // namespace

void RegisterSamplers(Transaction& tx) {
  for (const Distribution& distribution : distributions::kAll) DefineAllForms(tx, distribution);

  DefineSampler(tx, "_npi_bernoulli", "Draws 1 with a given chance, and else 0.", BuildSampler)
      .inputs({"input1"}, CountOf(&Sampling::num_tensors))
      .parser(
          [](NodeAttrs* attrs) {
            attrs->parsed = ParseParams<BernoulliParams>(attrs->dict).sampling;
          },
          DocumentParams<BernoulliParams>())
      .shapes(InferSamplerShapes)
      .types([](TypeInference& types) {
        types.set_out(0, types.params<Sampling>().dtype.value_or(DType::kFloat32));
      });
}

}  // namespace opreg::ops
