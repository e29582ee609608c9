#include "cli/profile.h"

#include <algorithm>

#include "base/threads.h"

namespace opreg::cli {
namespace {

using Cost = ProfileReport::Cost;

constexpr size_t kMostSamples = 10'000;  // Of each step. More would not move a median.

constexpr std::string_view kCpuNote =
    "FLOPs are those of the textbook algorithms. A kernel that needs fewer, by Winograd's method\n"
    "or by skipping zeros, can exceed 100% of the peak.";
constexpr std::string_view kGpuNote =
    "FLOPs are those of the textbook algorithms. The host waits for the GPU after each step, so "
    "each "
    "time includes a launch and a wait, and the request is slower than under `opreg run`.";

constexpr auto kIsSlower = [](const auto& a, const auto& b) {
  return a.cost.seconds > b.cost.seconds;
};

void Add(Cost& sum, const Cost& cost) {
  sum.steps += cost.steps;
  sum.flops += cost.flops;
  sum.seconds += cost.seconds;
}

void AddStep(ProfileReport& report, const StepInfo& step, double seconds) {
  const std::string& op = step.op;
  const std::string& kernel = step.kernel;
  const Cost cost = {1, step.flops, seconds};
  report.steps.push_back(
      {std::ssize(report.steps), step.node, op, kernel, step.inputs, step.outputs, cost});
  auto total = std::find_if(report.kernels.begin(), report.kernels.end(), [&](const auto& other) {
    return other.op == op && other.kernel == kernel;
  });
  if (total == report.kernels.end()) total = report.kernels.insert(total, {op, kernel});
  Add(total->cost, cost);
  report.bfloat16_steps += kernel.starts_with("bf16") ? 1 : 0;
  Add(report.total, cost);
}

// The first input, the second if it is more than a vector, and the first output.
std::string DescribeShapes(const ProfileReport::Step& step) {
  std::string text;
  if (!step.inputs.empty()) text += Str(step.inputs[0], " ");
  if (step.inputs.size() > 1 && step.inputs[1].rank() > 1) text += Str(step.inputs[1], " ");
  return step.outputs.empty() ? text : Str(text, "-> ", step.outputs[0]);
}

}  // namespace

ProfileReport Profile(const ProfileOptions& options) {
  const Progress progress;
  progress.Show("Loading");
  SetThreadLimit(options.threads);
  ProfileReport report;
  report.device = DeviceId::Parse(options.device);
  report.threads = ThreadLimit();
  report.asks_bfloat16 = options.precision == NameOf(DType::kBfloat16) && !report.device.is_gpu();
  const Workload workload = LoadWorkload(options, {report.device});
  report.files = workload.files;
  RequestReader reader(workload.feed);
  report.inputs = ReadFirstRequest(reader).inputs;

  progress.Show("Compiling");
  const std::vector<TensorView> inputs = ViewsOf(report.inputs);
  Session session(workload.model);
  std::vector<StepInfo> steps;
  session.Run(inputs, {.step_infos = &steps});

  std::vector<StepTime> times;
  std::vector<std::vector<double>> samples(steps.size());
  const auto request = [&] {
    session.Run(inputs, {.steps = &times});
    Require(times.size() == steps.size(), "the steps differ from run to run");
    for (size_t i = 0; i < samples.size() && samples[i].size() < kMostSamples; ++i) {
      samples[i].push_back(std::chrono::duration<double>(times[i].time).count());
    }
  };
  report.timing = Measure({request}, options.duration, progress);
  if (!report.device.is_gpu()) report.peak = MeasurePeak(report.threads, progress);

  for (size_t i = 0; i < samples.size(); ++i) {
    AddStep(report, steps[i], Percentile(samples[i], 50));
  }
  std::stable_sort(report.kernels.begin(), report.kernels.end(), kIsSlower);
  return report;
}

void SortSlowestFirst(ProfileReport& report) {
  std::stable_sort(report.steps.begin(), report.steps.end(), kIsSlower);
}

std::string ToText(const ProfileReport& report) {
  const std::optional<Peak>& peak = report.peak;
  const auto titles = [&](Names cells) {
    cells.insert(cells.end(), {"ms", "Time", "GFLOP/s", peak ? "Peak" : ""});
    return cells;
  };
  const auto row = [&](Names cells, const Cost& cost) {
    if (cost.seconds == 0) return cells;
    const double speed = cost.flops_per_second();
    cells.insert(
        cells.end(),
        {Fixed(1000 * cost.seconds, 4), Fixed(100 * cost.seconds / report.total.seconds, 1) + "%",
         Fixed(speed / 1e9, 1), peak ? Fixed(100 * speed / peak->flops_per_second, 0) + "%" : ""});
    return cells;
  };
  Rows steps = {titles({"#", "Node", "Operator", "Kernel", "Shapes"})};
  for (const ProfileReport::Step& step : report.steps) {
    steps.push_back(
        row({Str(step.index), step.node, step.op, step.kernel, DescribeShapes(step)}, step.cost));
  }
  Rows kernels = {titles({"Operator", "Kernel", "Steps"})};
  for (const auto& [op, kernel, cost] : report.kernels) {
    kernels.push_back(row({op, kernel, Str(cost.steps)}, cost));
  }
  kernels.push_back(row({"All", "", Str(report.total.steps)}, report.total));

  Rows head = DescribeWorkload(report.files, report.inputs);
  if (peak) {
    head.push_back({"Peak", Str(Scaled(peak->flops_per_second, "FLOP/s"), " with ",
                                peak->instruction_set, " on ", Counted(report.threads, "thread"))});
  } else {
    head.push_back({"Device", Str(report.device)});
  }
  if (report.bfloat16_steps > 0) {
    head.push_back({"Precision", Str("bfloat16 in ", Counted(report.bfloat16_steps, "step"))});
  } else if (report.asks_bfloat16) {
    head.push_back(
        {"Precision", "float32: bfloat16 needs BF16 instructions, and layers with weights"});
  }
  head.push_back({"Request", Str(Scaled(report.total.flops, "FLOP"), " in ",
                                 Rounded(1000 * report.timing.median_seconds),
                                 " ms, the median of ", Counted(report.timing.requests, "run"))});
  return Str(Table(head), "\n", Table(steps, "", "rllllrrrr"), "\n", Table(kernels, "", "llrrrrr"),
             "\n", Wrapped(peak ? kCpuNote : kGpuNote, ""));
}

}  // namespace opreg::cli
