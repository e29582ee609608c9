#include "cli/run.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <deque>
#include <filesystem>

#include "base/text.h"
#include "base/threads.h"
#include "cli/outputs/draw.h"
#include "cli/outputs/picture_writer.h"
#include "cli/outputs/saved_outputs.h"
#include "format/file_kind.h"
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

// Turns the outputs of requests into each sample's result, and writes its files.
class ResultCollector {
 public:
  ResultCollector(const Workload& workload, const RunOptions& options)
      : workload_(workload),
        samples_(workload.feed.samples),
        options_(options),
        stems_(samples_.ListStems()) {
    const std::optional<std::string> file =
        options.labels.empty() ? FindBeside(workload.files.symbol, "synset.txt") : options.labels;
    if (file) labels_ = ReadLabels(*file);
    if (options.save.ends_with('/')) std::filesystem::create_directories(options.save);
  }

  void Collect(const Request& request, std::span<const TensorView> outputs,
               std::vector<SampleResult>& results) const {
    const int64_t batch = samples_.is_series() ? options_.batch.value_or(1) : 1;
    for (size_t item = 0; item < request.items.size(); ++item) {
      std::vector<TensorView> parts;
      for (size_t i = 0; i < outputs.size(); ++i) {
        const TensorView output = outputs[i].Named(workload_.output_names[i]);
        parts.push_back(batch == 1 ? output : ItemOf(output, item, batch));
      }
      results.push_back(Describe(request.items[item], parts));
    }
  }

 private:
  static TensorView ItemOf(const TensorView& output, int64_t item, int64_t batch) {
    const Shape& shape = output.shape();
    Require(shape.rank() > 0 && shape[0] == batch, "output ", Quoted(output.name()), " has shape ",
            shape, ", which does not start with the batch of ", batch, "; omit --batch");
    const char* start = static_cast<const char*>(output.data()) + item * (output.bytes() / batch);
    return {output.name(), start, shape.With(0, 1), output.dtype()};
  }

  SampleResult Describe(const Request::Item& item, std::span<const TensorView> tensors) const {
    std::vector<Output> outputs;
    outputs.reserve(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      outputs.push_back(ToOutput(tensors[i], workload_.heads[i]));
    }
    SampleResult result{samples_.size() > 0 ? samples_.file(item.sample) : ""};
    for (size_t i = 0; i < tensors.size() && !options_.save.empty(); ++i) {
      result.saved.push_back(NameSavedOutput(options_.save,
                                             samples_.is_series() ? stems_[item.sample] : "",
                                             workload_.output_numbers[i]));
      SaveOutput(result.saved.back(), tensors[i]);
    }
    result.outputs = Summarize(outputs, options_.top, labels_);
    CheckLabels(result.outputs);
    for (OutputSummary& output : result.outputs) {
      if (!output.detections || !item.picture) continue;
      for (std::vector<Detection>& detections : *output.detections) {
        LocateInPicture(detections, *item.picture, item.picture_shape, options_.image);
      }
    }
    if (!options_.draw.empty()) Draw(item, result);
    return result;
  }

  void CheckLabels(const std::vector<OutputSummary>& outputs) const {
    if (options_.labels.empty() || std::ranges::any_of(outputs, &OutputSummary::uses_labels))
      return;
    Names shapes;
    for (const OutputSummary& output : outputs) shapes.push_back(Str(output.value.shape));
    Fail(Quoted(options_.labels), " has ", Counted(std::ssize(labels_), "label"), ", but ",
         std::ranges::any_of(outputs, Detects) ? "the model has detected a class beyond them"
                                               : Str("the outputs have the shapes ", Join(shapes)));
  }

  void Draw(const Request::Item& item, SampleResult& result) const {
    if (!item.picture) Fail("--draw needs a picture as an input");
    Require(std::ranges::any_of(result.outputs, Detects),
            "--draw needs a detector, but no output holds boxes with scores");
    std::vector<Detection> drawn;
    for (const OutputSummary& output : result.outputs) {
      if (!output.detections || output.detections->empty()) continue;
      for (const Detection& detection : output.detections->front()) {
        const bool has_room = std::ssize(drawn) < options_.top.value_or(kMaxExtent);
        if (has_room && detection.score >= options_.threshold) drawn.push_back(detection);
      }
    }
    std::filesystem::path path = options_.draw;
    if (samples_.is_series() || !path.has_filename() || is_directory(path)) {
      Require(!IsNamedLikePicture(path) || is_directory(path),
              "with several pictures --draw takes a folder, but it has ", Quoted(options_.draw));
      create_directories(path);
      const bool is_jpeg = ReadStart(result.file).starts_with("\xff\xd8");
      path /= stems_[item.sample] + (is_jpeg ? ".jpg" : ".png");
    }
    WritePicture(path, DrawDetections(item.picture->bitmap(), drawn));
    result.drawing = path;
    result.drawn_boxes = std::ssize(drawn);
  }

  static bool Detects(const OutputSummary& output) { return output.detections.has_value(); }

  const Workload& workload_;
  const SampleList& samples_;
  const RunOptions& options_;
  const Names stems_;
  Names labels_;
};

// A first extent may equal the batch by chance, as that of the steps of a sequence does.
void RequireBatchAxis(const Workload& workload, const Request& request, int64_t batch) {
  std::vector<TensorInfo> inputs;
  for (const Input& input : request.inputs) {
    const Shape& shape = input.value.shape;
    inputs.push_back({input.value.name, input.file.empty() ? shape : shape.With(0, 2 * batch)});
  }
  std::vector<TensorInfo> outputs;
  try {
    outputs = workload.model.InferOutputs(inputs);
  } catch (const Error&) {  // The model is tied to this batch.
    return;
  }
  for (const TensorInfo& output : outputs) {
    const Shape& shape = output.shape;
    Require(shape.rank() <= 0 || shape[0] == 2 * batch || shape[0] == kUnknownExtent,
            "the first axis of output ", Quoted(output.name), " is not the batch; omit --batch");
  }
}

std::string ResultText(const SampleResult& result, const RunReport& report) {
  const auto is_listed = [](const OutputSummary& o) { return o.detections || !o.top.empty(); };
  const bool is_brief = report.is_series && std::ranges::any_of(result.outputs, is_listed);
  std::string text = report.is_series ? Str("\n", Printable(result.file), ":\n") : "";
  for (const OutputSummary& output : result.outputs) {
    if (is_brief && !is_listed(output)) continue;
    text += Str(report.is_series ? "" : "\n", ToText(output, report.top));
  }
  if (result.drawing.empty()) return text;
  return Str(text, "  drew ", Grouped(result.drawn_boxes), " with a score of at least ",
             report.threshold, " in ", Printable(result.drawing), "\n");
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
  const SampleList& samples = workload.feed.samples;
  report.files = workload.files;
  report.left_out = workload.left_out;
  report.is_series = samples.is_series();
  report.top = options.top;
  report.threshold = options.threshold;
  report.batch = options.batch;
  std::deque<Session> sessions;
  for (int i = 0; i < report.threads; ++i) {
    sessions.emplace_back(workload.model, devices[i % devices.size()]);
  }

  progress.Show("Compiling and running");
  const ResultCollector collector(workload, options);
  RequestReader reader(workload.feed);
  std::optional<Request> request = ReadFirstRequest(reader);
  if (report.is_series && options.batch > 1) RequireBatchAxis(workload, *request, *options.batch);
  for (; request; request = reader.Next()) {
    const size_t before = report.results.size();
    try {
      const std::span<const TensorView> outputs = sessions[0].Run(ViewsOf(request->inputs));
      if (before == 0) {
        report.startup_seconds = SecondsNow() - start;
        report.inputs = request->inputs;
      }
      collector.Collect(*request, outputs, report.results);
    } catch (const Error& error) {
      // Before any result, it is an option or the model that is wrong.
      if (report.results.empty()) throw;
      for (size_t i = report.results.size() - before; i < request->items.size(); ++i) {
        reader.failures().push_back({samples.file(request->items[i].sample), error.what()});
      }
    }
    if (!report.is_series) break;
    progress.Show(Str("Running, ", request->items.back().sample + 1, " of ", samples.size()));
  }
  report.failures = reader.failures();

  const std::vector<TensorView> inputs = ViewsOf(report.inputs);
  std::vector<std::function<void()>> callers;
  callers.reserve(sessions.size());
  for (Session& session : sessions) callers.emplace_back([&] { session.Run(inputs); });
  report.timing = Measure(callers, options.duration, progress);
  return report;
}

std::string ToText(const RunReport& report) {
  Rows head = DescribeWorkload(report.files, report.inputs);
  if (report.is_series) {
    head.push_back({"Samples", Str(Grouped(std::ssize(report.results)), " done, ",
                                   Grouped(std::ssize(report.failures)), " failed")});
  }
  for (const auto& [name, cause] : report.left_out) {
    head.push_back({"Left out", Str(name, ", which depends on ", cause)});
  }
  std::string text = Table(head);
  for (const SampleResult& result : report.results) text += ResultText(result, report);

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
                     Grouped(timing.requests), " in ", Rounded(timing.seconds), " s)",
                     report.batch
                         ? Str(", ", Rounded(*report.batch * timing.requests / timing.seconds),
                               " items/s")
                         : "")}});
}

}  // namespace opreg::cli
