#include "cli/run.h"

#include <algorithm>
#include <deque>

#include "base/elements.h"
#include "base/integers.h"
#include "base/text.h"
#include "base/threads.h"
#include "format/file_kind.h"
#include "format/npy.h"
#include "graph/attr_text.h"

namespace opreg::cli {
namespace {

Names ReadLabels(const std::string& path) {
  const std::string file = ReadFile(path);
  std::string_view rest = WithoutByteOrderMark(file);
  Names labels;
  while (!Trim(rest).empty()) {
    const size_t end = std::min(rest.find('\n'), rest.size());
    labels.emplace_back(Trim(rest.substr(0, end)));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return labels;
}

std::string ToNpy(Value value, const void* elements) {
  const DType own = value.dtype;
  if (own == DType::kBfloat16) value.dtype = DType::kFloat32;  // NumPy has no such type.
  std::string payload(value.bytes(), '\0');
  ConvertElements(elements, own, payload.data(), value.dtype, value.shape.size());

  // The first letters of "float32", "int8", "uint8" and "bool" are NumPy's codes for them.
  std::string header = Str("{'descr': '<", NameOf(value.dtype).substr(0, 1), WidthOf(value.dtype),
                           "', 'fortran_order': False, 'shape': (", Join(value.shape),
                           value.shape.rank() == 1 ? "," : "", ")}");
  constexpr int64_t kPreambleBytes = 10;
  header.resize(RoundUp(kPreambleBytes + std::ssize(header) + 1, 64) - kPreambleBytes, ' ');
  header.back() = '\n';
  const std::string version_and_size = {1, 0, static_cast<char>(header.size() & 0xff),
                                        static_cast<char>(header.size() >> 8)};
  return Str(kNpyMagic, version_and_size, header, payload);
}

std::vector<OutputSummary> CollectOutputs(std::span<const TensorView> results,
                                          const Workload& workload, const RunOptions& options) {
  const std::optional<std::string> labels_file =
      options.labels.empty() ? FindBeside(workload.files.symbol, "synset.txt") : options.labels;
  const Names labels = labels_file ? ReadLabels(*labels_file) : Names();

  std::vector<Output> outputs;
  Names shapes;
  for (size_t i = 0; i < results.size(); ++i) {
    const Value value = {results[i].shape(), results[i].dtype(), nullptr, workload.output_names[i]};
    const void* elements = results[i].data();
    if (!options.save.empty()) {
      WriteFile(Str(options.save, workload.output_numbers[i], ".npy"), ToNpy(value, elements));
    }
    std::vector<double> numbers(value.shape.size());
    ConvertElements(elements, value.dtype, numbers.data(), DType::kFloat64, std::ssize(numbers));
    outputs.push_back({value, workload.heads[i], std::move(numbers)});
    shapes.push_back(Str(value.shape));
  }

  std::vector<OutputSummary> summaries = Summarize(outputs, options.top, labels);
  if (options.labels.empty() || std::ranges::any_of(summaries, &OutputSummary::uses_labels)) {
    return summaries;
  }
  const bool detects =
      std::ranges::any_of(summaries, [](const auto& each) { return each.detections.has_value(); });
  Fail(Quoted(options.labels), " has ", Counted(std::ssize(labels), "label"), ", but ",
       detects ? "the model has detected a class beyond them"
               : Str("the outputs have the shapes ", Join(shapes)));
}

}  // namespace

RunReport Run(const RunOptions& options) {
  const Progress progress;
  progress.Show("Loading");
  const double start = SecondsNow();
  SetThreadLimit(options.threads_per_request);
  RunReport report;
  std::vector<DeviceId> devices;
  for (const std::string& name : options.devices) devices.push_back(DeviceId::Parse(name));
  report.threads = options.threads > 0 ? options.threads : static_cast<int>(devices.size());
  report.threads_per_request = ThreadLimit();
  devices.resize(std::min<size_t>(devices.size(), report.threads));
  for (const DeviceId device : devices) report.devices.push_back(Str(device));
  const Workload workload = LoadWorkload(options, devices);
  report.files = workload.files;
  report.inputs = workload.inputs;
  report.left_out = workload.left_out;

  const std::vector<TensorView> inputs = ViewsOf(workload.inputs);
  std::deque<Session> sessions;
  std::vector<std::function<void()>> callers;
  for (int i = 0; i < report.threads; ++i) {
    Session* session = &sessions.emplace_back(workload.model, devices[i % devices.size()]);
    callers.emplace_back([session, &inputs] { session->Run(inputs); });
  }

  progress.Show("Compiling and running");
  const std::span<const TensorView> results = sessions[0].Run(inputs);
  report.startup_seconds = SecondsNow() - start;
  report.outputs = CollectOutputs(results, workload, options);
  report.top = options.top;
  report.timing = Measure(callers, options.duration, progress);
  return report;
}

std::string ToText(const RunReport& report) {
  Rows head = DescribeWorkload(report.files, report.inputs);
  for (const auto& [name, cause] : report.left_out) {
    head.push_back({"Left out", Str(name, ", which depends on ", cause)});
  }
  std::string text = Table(head);
  for (const OutputSummary& output : report.outputs) text += "\n" + ToText(output, report.top);

  const auto milliseconds = [](double seconds) { return Rounded(1000 * seconds) + " ms"; };
  const Timing& timing = report.timing;
  return text + "\n" +
         Table({{"Start-up", milliseconds(report.startup_seconds) + " to the first result"},
                {"Threads",
                 Str(Counted(report.threads, "caller"),
                     report.devices == Names{"cpu"} ? "" : " on " + Join(report.devices),
                     ", at most ", Counted(report.threads_per_request, "thread"), " per request")},
                {"Latency", Str("median ", milliseconds(timing.median_seconds), ", p99 ",
                                milliseconds(timing.p99_seconds))},
                {"Throughput",
                 Str(Rounded(timing.requests / timing.seconds), " requests/s (",
                     Grouped(timing.requests), " in ", Rounded(timing.seconds), " s)")}});
}

}  // namespace opreg::cli
