#include "cli/compare/compare.h"

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "base/threads.h"
#include "cli/installation.h"
#include "cli/outputs/saved_outputs.h"
#include "opreg/builtins.h"

namespace opreg::cli {
namespace {

constexpr Tolerance kFloat32Tolerance = {Tolerance::kMax, 1e-3};
constexpr Tolerance kHalfTolerance = {Tolerance::kRms, 0.05};
constexpr Tolerance kInt8Tolerance = {Tolerance::kRms, 0.15};  // Quantising aims at 0.1.

// MXNet 1.5 and later take NONE. Before that, fusion was off unless this named a back end.
constexpr char kFusionVariable[] = "MXNET_SUBGRAPH_BACKEND";

bool Rounds(const CompareOptions& options) {
  return options.precision != "float32" || options.allow_tf32;
}

bool HasHalves(const Graph& graph) {
  return std::ranges::any_of(graph.values, [](const Value& value) {
    return IsFloat(value.dtype) && WidthOf(value.dtype) == 2;
  });
}

// For each output of the graph, a random node that it depends on, or an empty string.
Names FindRandomSources(const Graph& graph, const Snapshot& registry) {
  Names sources(graph.values.size());
  for (const Node& node : graph.nodes) {
    bool is_random = node.attrs->op != nullptr && Holds(registry, kIsRandom, {graph, node});
    for (const auto& subgraph : node.attrs->subgraphs) {
      is_random = is_random || !Join(FindRandomSources(*subgraph, registry), "").empty();
    }
    std::string source = is_random ? Describe(*node.attrs) : "";
    for (const ValueId id : node.inputs) source = sources[id].empty() ? source : sources[id];
    for (const ValueId id : node.outputs) sources[id] = source;
  }
  Names outputs;
  for (const ValueId id : graph.outputs) outputs.push_back(sources[id]);
  return outputs;
}

bool IsAllZeros(const std::vector<Input>& inputs) {
  return !inputs.empty() && std::ranges::all_of(inputs, [](const Input& input) {
    return input.elements.find_first_not_of('\0') == std::string::npos;
  });
}

// A CPU runs float32 where it cannot round, and would agree for that reason alone.
Workload LoadRounding(const CompareOptions& options) {
  Workload workload = LoadWorkload(options, {});
  if (!Rounds(options) || DeviceId::Parse(options.device).is_gpu()) return workload;
  Require(options.precision == "bfloat16",
          "a CPU would run float32: float16 and TF32 need --device gpu");
  std::vector<TensorInfo> inputs;
  inputs.reserve(workload.feed.slots.size());
  for (const Feed::Slot& slot : workload.feed.slots) {
    inputs.push_back({slot.value.name, slot.value.shape});
  }
  const auto rounds = [](const StepInfo& step) { return step.kernel.starts_with("bf16"); };
  Require(std::ranges::any_of(workload.model.DescribePlan(inputs).steps, rounds),
          "no step would run in bfloat16: that takes a processor with the instructions, and a ",
          "model with large products");
  return workload;
}

Engine OpregEngine(const CompareOptions& options) {
  const std::string threads = Str(ThreadLimit());
  const DeviceId device = DeviceId::Parse(options.device);
  Engine engine;
  engine.name = Str("opreg", options.precision == "float32" ? "" : " in " + options.precision,
                    device.is_gpu() ? Str(" on ", device) : "");
  engine.library = LibraryFolder() / OPREG_SONAME;
  engine.environment = {{"OMP_NUM_THREADS", threads},
                        {"OPREG_NUM_THREADS", threads},
                        {"OPREG_PRECISION", options.precision},
                        {"OPREG_ALLOW_TF32", options.allow_tf32 ? "1" : "0"}};
  engine.device = device;
  engine.timeout_seconds = options.timeout_seconds;
  return engine;
}

// One run of the command.
class Comparer {
 public:
  explicit Comparer(CompareOptions options)
      : options_(std::move(options)),
        reference_(IdentifyReference(options_.against,
                                     FindModelBefore(options_.model.name, options_.inputs))),
        workload_(Load()),
        ours_(OpregEngine(options_), workload_, options_.model.outputs),
        stems_(workload_.feed.samples.ListStems()) {
    report_.files = workload_.files;
    report_.reference = reference_;
    report_.threads = ThreadLimit();
    ChooseReference();
  }

  Comparison Run() && {
    RunRequests();
    Judge();
    if (report_.verdict == Verdict::kDiffer) Explain();
    return std::move(report_);
  }

 private:
  bool is_saved() const {
    return reference_.kind == Reference::kSavedFiles || reference_.kind == Reference::kSavedPrefix;
  }

  Workload Load() {
    progress_.Show("Loading");
    // Saved outputs can only be those of the inputs that `opreg run` makes up.
    options_.draws_all = !is_saved();
    Workload workload = LoadRounding(options_);
    workload.feed.seed = options_.seed;
    workload.feed.draws = is_saved() ? 1 : options_.draws;
    return workload;
  }

  void ChooseReference() {
    Require(!options_.unfused || reference_.kind == Reference::kLibrary,
            "--unfused is for a comparison against MXNet's library");
    CompareOptions other = options_;
    other.precision = reference_.kind == Reference::kPrecision ? reference_.name : "float32";
    other.allow_tf32 = false;
    if (reference_.kind == Reference::kDevice || reference_.kind == Reference::kLibrary) {
      other.device = reference_.kind == Reference::kDevice ? reference_.name : "cpu";
    }
    Engine engine = OpregEngine(other);
    bool has_halves = Rounds(options_) || Rounds(other) || HasHalves(workload_.graph);

    if (reference_.kind == Reference::kLibrary) {
      engine.name = Quoted(reference_.name);
      engine.library = reference_.name;
      if (options_.unfused) engine.environment[kFusionVariable] = "NONE";
      theirs_.emplace(engine, workload_, options_.model.outputs);
    } else if (!is_saved()) {
      if (reference_.kind == Reference::kModel) {
        other.model.name = {reference_.name, std::nullopt, ""};
        engine.name = reference_.name;
      } else {
        Require(engine.name != ours_.engine().name || options_.allow_tf32,
                "both sides would be the same; choose the other with --precision or --device");
      }
      const Workload workload = LoadRounding(other);
      has_halves = has_halves || HasHalves(workload.graph);
      theirs_.emplace(engine, workload, options_.model.outputs);
    }

    is_quantized_ = ours_.symbol().is_quantized() || (theirs_ && theirs_->symbol().is_quantized());
    report_.tolerance = is_quantized_ ? kInt8Tolerance
                        : has_halves  ? kHalfTolerance
                                      : kFloat32Tolerance;
    report_.tolerance.limit = options_.tolerance.value_or(report_.tolerance.limit);
  }

  // Starts a process, and measures it on the first request while nothing else runs.
  void Start(Contender& side, const Request& request, std::optional<PredictProcess>& process) {
    const bool is_mxnet = &side != &ours_ && reference_.kind == Reference::kLibrary;
    progress_.Show("Starting " + Printable(side.engine().name));
    const std::vector<Input> inputs = side.InputsFor(side.heads(), request.inputs);
    const double start = SecondsNow();
    PredictProcess& started = process.emplace(side.EngineFor(side.heads()));
    Require(!is_mxnet || !started.is_opreg(), side.engine().name,
            " is opreg's own shim, and not MXNet, so opreg would be compared with itself");
    started.Run(inputs);
    Comparison::Costs costs{side.engine().name, SecondsNow() - start};
    if (const int version = started.version(); is_mxnet) {
      costs.name = version == 0 ? "MXNet"
                                : Str("MXNet ", version / 10000, ".", version / 100 % 100, ".",
                                      version % 100);
      if (options_.unfused) costs.name += ", unfused";
    }
    progress_.Show("Measuring " + Printable(costs.name));
    started.Measure({.repeat = 1});  // Warms it up.
    costs.timing = started.Measure(options_.duration);
    costs.memory = started.memory();
    report_.costs.push_back(costs);
  }

  std::vector<Value> ReadSaved(const Request& request) const {
    const bool is_series = workload_.feed.samples.is_series();
    const bool is_prefix = reference_.kind == Reference::kSavedPrefix;
    Require(
        !is_series || (is_prefix && options_.batch.value_or(1) == 1),
        "for several samples, --against needs the PREFIX of their saved outputs, without --batch");
    if (!is_prefix) return ReadSavedOutputs(options_.against, workload_);
    const std::string stem = is_series ? stems_[request.items[0].sample] : "";
    const std::string& name = reference_.name;
    Names files = FindSavedOutputs(name, stem, workload_);
    if (files.empty()) files = FindSavedOutputs(name + "/", stem, workload_);
    Require(!files.empty() || !NamesModel(name), "--against ", Quoted(name),
            " is the model itself; name MXNet, saved outputs, a precision or another model");
    Require(!files.empty(), "--against ", Quoted(name), " is no library, model or precision, and ",
            "there are no saved outputs such as ", Quoted(NameSavedOutput(name, stem, 0)));
    return ReadSavedOutputs(files, workload_);
  }

  void RunRequests() {
    RequestReader reader(workload_.feed);
    std::optional<Request> request = ReadFirstRequest(reader);
    report_.inputs = request->inputs;
    if (is_saved()) ReadSaved(*request);  // To fail early.
    std::optional<PredictProcess> our_process;
    std::optional<PredictProcess> their_process;
    if (theirs_) Start(*theirs_, *request, their_process);
    Start(ours_, *request, our_process);
    std::ranges::reverse(report_.costs);

    DifferenceMeter meter(report_.tolerance);
    double worst = -1;
    for (; request; request = reader.Next()) {
      progress_.Show(Str("Comparing, request ", ++report_.requests));
      std::vector<Value> ours;
      std::vector<Value> theirs;
      WithContext([&] { return NameSample(*request); },
                  [&] {
                    const std::vector<Input>& inputs = request->inputs;
                    ours = our_process->Run(ours_.InputsFor(ours_.heads(), inputs));
                    theirs = theirs_
                                 ? their_process->Run(theirs_->InputsFor(theirs_->heads(), inputs))
                                 : ReadSaved(*request);
                  });
      if (ours.size() != theirs.size()) counts_ = {ours.size(), theirs.size()};
      has_only_zeros_ = has_only_zeros_ && IsAllZeros(request->inputs);
      const double error = Add(ours, theirs, &meter);
      if (error > worst) std::tie(worst, worst_) = std::pair(error, *request);
    }
    report_.outputs = meter.Judge();
    report_.output_names = workload_.output_names;
    report_.failures = reader.failures();
  }

  std::string NameSample(const Request& request) const {
    const SampleList& samples = workload_.feed.samples;
    const int64_t sample = request.items[0].sample;
    if (samples.size() == 0) return Str("made-up request ", sample + 1);
    return Str(request.items.size() > 1 ? "the batch from " : "", Quoted(samples.file(sample)));
  }

  // Returns the largest error of an output that differs in this one request, or else 0.
  double Add(const std::vector<Value>& ours, const std::vector<Value>& theirs,
             DifferenceMeter* total) const {
    std::vector<Head> heads = workload_.heads;
    heads.resize(std::min({heads.size(), ours.size(), theirs.size()}));
    const std::vector<Output> a = ToOutputs(ours, heads);
    std::vector<Output> b = ToOutputs(theirs, heads);
    for (size_t i = 0; i < b.size(); ++i) {  // NumPy has no bfloat16.
      if (is_saved() && a[i].value.dtype == DType::kBfloat16) b[i].value.dtype = DType::kBfloat16;
    }
    if (total != nullptr) total->Add(a, b);
    DifferenceMeter meter(report_.tolerance);
    meter.Add(a, b);
    double worst = 0;
    for (const Difference& each : meter.Judge()) {
      if (each.verdict != Verdict::kDiffer) continue;
      worst = std::isnan(each.error) ? INFINITY : std::max(worst, each.error);
    }
    return worst;
  }

  void Object(Verdict verdict, std::string reason) {
    if (verdict < report_.verdict) return;
    if (std::exchange(report_.verdict, verdict) < verdict) report_.reasons.clear();
    report_.reasons.push_back(std::move(reason));
  }

  void Judge() {
    const Names random = FindRandomSources(workload_.graph, RegisterBuiltins().snapshot());
    Names differing;
    for (size_t i = 0; i < report_.outputs.size(); ++i) {
      Difference& output = report_.outputs[i];
      const std::string& source = random[workload_.output_numbers[i]];
      if (output.verdict == Verdict::kDiffer && !source.empty() && !std::isnan(output.error)) {
        output.verdict = Verdict::kInconclusive;
        output.remark = "it depends on the random numbers of " + source;
      }
      if (output.verdict == Verdict::kDiffer) differing.push_back(report_.output_names[i]);
    }
    if (!differing.empty()) Object(Verdict::kDiffer, "in " + FirstFew(differing));
    if (counts_) {
      Object(Verdict::kDiffer, Str("the model has ", Counted(counts_->first, "output"),
                                   ", and the reference ", counts_->second));
    }

    const auto doubt = [&](const std::string& reason) { Object(Verdict::kInconclusive, reason); };
    const auto is_doubtful = [](const Difference& d) {
      return d.verdict == Verdict::kInconclusive;
    };
    const auto& outputs = report_.outputs;
    if (const auto first = std::ranges::find_if(outputs, is_doubtful); first != outputs.end()) {
      doubt(Str("in ", Quoted(report_.output_names[first - outputs.begin()]), ", ", first->remark,
                " (give other inputs, or choose an earlier layer with --output)"));
    }
    if (std::ranges::all_of(outputs, &Difference::is_constant)) {
      doubt("every output is constant (give other inputs)");
    }
    if (has_only_zeros_) doubt("the inputs are all zeros, which hide most weights");
    for (const auto& [name, cause] : workload_.left_out) {
      doubt(Str(Quoted(name), " depends on ", cause, " (choose the others with --output)"));
    }
    if (!report_.failures.empty()) {
      doubt(Counted(std::ssize(report_.failures), "sample") + " could not be used");
    }
    if (reference_.kind == Reference::kPrecision && ours_.engine().device.is_gpu() &&
        std::ranges::count(outputs, 0.0, &Difference::error) == std::ssize(outputs)) {
      doubt("both sides gave the same bits, so neither has rounded");
    }
  }

  void Explain() {
    if (report_.requests > 1) report_.worst_sample = NameSample(worst_);
    Names& notes = report_.notes;
    if (options_.inputs.empty() && (is_saved() || is_quantized_)) {
      notes.emplace_back(is_saved() ? "The inputs were made up. Give those of the saved outputs."
                                    : "The inputs were made up, but an int8 model suits only "
                                      "inputs like those that it was calibrated on.");
    }
    if (reference_.kind == Reference::kLibrary) ExplainMxnet();
    const auto& outputs = report_.outputs;
    const auto first = std::ranges::find(outputs, Verdict::kDiffer, &Difference::verdict);
    if (!theirs_ || options_.skips_layers || first == outputs.end()) return;
    // Rounding alone stays far below the tolerance of float32, and a fault may fade on its way.
    Tolerance tolerance = report_.tolerance;
    if (tolerance.measure == Tolerance::kMax) tolerance.limit = std::min(tolerance.limit, 1e-4);
    const size_t output = first - outputs.begin();
    report_.divergence = FindDivergence(ours_, *theirs_, output, workload_.heads[output],
                                        worst_.inputs, tolerance, progress_);
    if (!report_.divergence) {
      notes.emplace_back(
          "No layer can be blamed: computed alone, that output agrees or cannot be compared.");
    }
  }

  // The ways in which MXNet is known to be the one that is wrong.
  void ExplainMxnet() {
    Names& notes = report_.notes;
    if (ours_.symbol().is_quantized()) {
      notes.emplace_back(
          "MXNet's int8 layers can saturate: after some residual additions, and without VNNI in "
          "any sum. "
          "Compare against the float32 model to see which is closer.");
      return;
    }
    for (const auto& [name, array] : ReadParameters(ReadFile(workload_.files.params))) {
      if (name.starts_with("arg:") || name.starts_with("aux:")) continue;
      notes.push_back(Str("MXNet ignores parameters such as ", Quoted(name), ", whose names have ",
                          "no 'arg:' or 'aux:', and computes with garbage. opreg uses them."));
      break;
    }
    if (options_.unfused || !theirs_) return;
    progress_.Show("Trying MXNet without fusion");
    Contender unfused = *theirs_;
    unfused.engine().environment[kFusionVariable] = "NONE";
    try {
      const std::vector<Value> ours = ours_.RunOnce(ours_.heads(), worst_.inputs);
      const std::vector<Value> theirs = unfused.RunOnce(unfused.heads(), worst_.inputs);
      report_.agrees_unfused = ours.size() == theirs.size() && Add(ours, theirs, nullptr) == 0;
    } catch (const Error& error) {
      notes.push_back(Str("Without its fusion, ", error.what()));
      return;
    }
    notes.emplace_back(
        *report_.agrees_unfused
            ? "MXNet agrees with opreg once its fusion is turned off, so that fusion is at fault: "
              "it changes MXNet's own answers. opreg gives those of the model as it is written. "
              "Add --unfused to compare against them."
            : "They also differ with MXNet's fusion turned off.");
  }

  const Progress progress_;
  CompareOptions options_;
  const Reference reference_;
  const Workload workload_;
  Contender ours_;
  std::optional<Contender> theirs_;  // Unless the outputs are saved.
  const Names stems_;
  bool is_quantized_ = false;  // Either side.

  Comparison report_;
  Request worst_;
  bool has_only_zeros_ = true;
  std::optional<std::pair<size_t, size_t>> counts_;  // Of outputs, if they differ.
};

}  // namespace

Comparison Compare(const CompareOptions& options) {
  SetThreadLimit(options.threads);
  return Comparer(options).Run();
}

}  // namespace opreg::cli
