// The program `opreg`. This file has its syntax; docs/cli.md is the manual.
#include <absl/debugging/failure_signal_handler.h>
#include <absl/debugging/stacktrace.h>
#include <absl/debugging/symbolize.h>
#include <execinfo.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <new>

#include "cli/dot.h"
#include "cli/json.h"

namespace opreg::cli {
namespace {

enum ExitCode { kSuccess = 0, kFailure = 1, kMisuse = 2 };

constexpr int kMostThreads = 1024;

struct Options {
  RunOptions run;
  ProfileOptions profile;
  QuantizeCommand quantize;
  std::string trace;
  bool sort = false;
  ModelOptions inspect;
  std::string inspected_device = "cpu";
  std::string op;
  bool json = false;
  bool dot = false;
  bool markdown = false;
};

// Unlike CLI::Range, it refuses NaN and adds nothing to the help.
CLI::Validator Within(double low, double high) {
  const auto check = [=](const std::string& text) {
    const double number = std::strtod(text.c_str(), nullptr);
    if (number >= low && number <= high) return std::string();
    return Str("expected a number from ", low, " to ", high, ", but found '", text, "'");
  };
  return {check, ""};
}

// An option that may be repeated, and takes one word each time, so that files can follow it.
template <typename T>
CLI::Option* AddList(CLI::App& command, const char* name, std::vector<T>& list, const char* help) {
  return command.add_option(name, list, help)->allow_extra_args(false);
}

CLI::App& AddCommonOptions(CLI::App& command, Options& options) {
  command.set_version_flag("--version", "opreg " OPREG_CLI_VERSION, "Print the version and exit");
  command.add_flag("--json", options.json, "Print JSON, errors included");
  return command;
}

void AddFileAndShapeOptions(CLI::App& command, ModelOptions& model) {
  command.add_option("MODEL", model.name.path, "A prefix, a folder, or either of the two files")
      ->required()
      ->type_name("");
  command.option_defaults()->group("Model");
  CLI::Option* epoch =
      command.add_option("--epoch", model.name.epoch, "The checkpoint to use (the latest)");
  command.add_option("--params", model.name.params, "A parameter file with another name")
      ->type_name("FILE")
      ->excludes(epoch->type_name("N"));
  AddList(command, "--shape", model.shapes, "The shape of an input, such as data=1,3,224,224")
      ->type_name("[NAME=]EXTENTS");
  command.add_option("--size", model.size, "The size at which the model takes a picture (guessed)")
      ->type_name("SIDE|HxW");
}

void AddOutputOption(CLI::App& command, ModelOptions& model) {
  AddList(command, "--output", model.outputs, "A node or output to compute (the model's own)")
      ->type_name("NAME");
}

void AddModelOptions(CLI::App& command, ModelOptions& model) {
  AddFileAndShapeOptions(command, model);
  AddList(command, "--dtype", model.dtypes, "The dtype of an input (the model's own)")
      ->type_name("[NAME=]DTYPE");
  AddOutputOption(command, model);
}

void AddImageOptions(CLI::App& command, ImageOptions& image) {
  command.option_defaults()->group("Pictures, which become (pixel * scale - mean) / std");
  command.add_option("--scale", image.scale, "For pixels from 0 to 255 (1/255)")->type_name("X");
  AddList(command, "--mean", image.mean, "In the order of the model's channels (ImageNet's)")
      ->delimiter(',')
      ->type_name("X[,Y,Z]");
  AddList(command, "--std", image.deviation, "Likewise")->delimiter(',')->type_name("X[,Y,Z]");
  command.add_flag("--raw", image.raw, "Change those defaults to scale 1, mean 0 and std 1");
  command.add_flag("--bgr", image.bgr, "The model takes blue first");
  command
      .add_option("--crop", image.crop, "Use the centre: 1 is the largest, 0.875 usual (all of it)")
      ->check(Within(0.01, 1))
      ->type_name("SHARE");
}

void AddWorkloadOptions(CLI::App& command, WorkloadOptions& workload) {
  AddModelOptions(command, workload.model);
  command.add_option("INPUT", workload.inputs, "[NAME=]FILE: JPEG, PNG, BMP or .npy (random)")
      ->type_name("");
  AddImageOptions(command, workload.image);
}

void AddDurationOptions(CLI::App& command, Duration& duration) {
  CLI::Option* seconds =
      command.add_option("--seconds", duration.seconds, "How long to measure (1)");
  command.add_option("--repeat", duration.repeat, "Measure this many requests per caller instead")
      ->check(Within(1, kMaxExtent))
      ->type_name("N")
      ->excludes(seconds->check(Within(0, 3600))->type_name("S"));
}

void AddPrecisionOptions(CLI::App& command, WorkloadOptions& workload) {
  command.add_flag("--tf32", workload.allow_tf32, "Let a GPU round float32 to TF32 in products");
  command
      .add_option("--precision", workload.precision,
                  "Let products round to bfloat16, or on a GPU to float16 (float32)")
      ->check(CLI::IsMember({"float32", "bfloat16", "float16"}).description(""))
      ->type_name("DTYPE");
}

void AddRunOptions(CLI::App& command, RunOptions& run) {
  AddWorkloadOptions(command, run);

  command.option_defaults()->group("Results");
  command.add_option("--labels", run.labels, "A line for each class (synset.txt beside the model)")
      ->type_name("FILE");
  command.add_option("--top", run.top, "How many classes (5) or detections (20) to show")
      ->check(Within(1, kMaxExtent))
      ->type_name("K");
  command.add_option("--save", run.save, "Write the outputs to PREFIX0.npy, PREFIX1.npy...")
      ->type_name("PREFIX");

  command.option_defaults()->group("Devices");
  AddList(command, "--device", run.devices,
          "Where the callers run, in turn, such as gpu:0,gpu:1 (cpu)")
      ->delimiter(',')
      ->type_name("LIST");
  AddPrecisionOptions(command, run);

  command.option_defaults()->group("Timing");
  command
      .add_option("--threads", run.threads,
                  "Callers at once, each with its own predictor (one per device)")
      ->check(Within(1, kMostThreads))
      ->type_name("N");
  command
      .add_option("--threads-per-request", run.threads_per_request,
                  "The most threads in one request (the cores, divided among callers)")
      ->check(Within(1, kMostThreads))
      ->type_name("N");
  AddDurationOptions(command, run.duration);
}

void AddProfileOptions(CLI::App& command, Options& options) {
  ProfileOptions& profile = options.profile;
  AddWorkloadOptions(command, profile);

  command.option_defaults()->group("Results");
  command.add_flag("--sort", options.sort, "List the slowest steps first (as they run)");
  command.add_option("--trace", options.trace, "Write a Chrome trace too")->type_name("FILE");

  command.option_defaults()->group("Devices");
  command.add_option("--device", profile.device, "Where the model runs (cpu)")
      ->type_name("cpu|gpu:N");
  AddPrecisionOptions(command, profile);

  command.option_defaults()->group("Timing");
  command.add_option("--threads", profile.threads, "The most threads in the request (the cores)")
      ->check(Within(1, kMostThreads))
      ->type_name("N");
  AddDurationOptions(command, profile.duration);
}

void AddQuantizeOptions(CLI::App& command, QuantizeCommand& quantize) {
  AddFileAndShapeOptions(command, quantize.model);
  AddOutputOption(command, quantize.model);
  command
      .add_option("SAMPLE", quantize.samples,
                  "[NAME=]PATH: a picture, .npy, .npz or .nd; or a folder of them")
      ->required()
      ->type_name("");
  AddImageOptions(command, quantize.image);

  command.option_defaults()->group("Quantising");
  command.add_option("--out", quantize.prefix, "Write PREFIX-symbol.json and PREFIX-0000.params")
      ->required()
      ->type_name("PREFIX");
  command
      .add_option(
          "--tolerance", quantize.tolerance,
          Str("Leave layers in float32 until the error is this low (", quantize.tolerance, ")"))
      ->check(Within(1e-6, 100))
      ->type_name("SHARE");
  AddList(command, "--keep-float", quantize.keep_float, "Leave these layers in float32 in any case")
      ->delimiter(',')
      ->type_name("LIST");
  command
      .add_option("--limit", quantize.limit, Str("The most samples to use (", quantize.limit, ")"))
      ->check(Within(1, kMaxExtent))
      ->type_name("N");
}

void Print(const std::string& text) {
  const bool is_written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size();
  Require(is_written && std::fflush(stdout) == 0, "cannot write to the standard output");
}

ExitCode Execute(const CLI::App& app, const Options& options) {
  const auto print = [&](const auto& report) {
    Print(options.json ? ToJson(report) : ToText(report));
  };
  if (app.got_subcommand("run")) {
    print(Run(options.run));
  } else if (app.got_subcommand("profile")) {
    ProfileReport report = Profile(options.profile);
    if (!options.trace.empty()) WriteFile(options.trace, ToTrace(report));
    if (options.sort) SortSlowestFirst(report);
    print(report);
  } else if (app.got_subcommand("quantize")) {
    print(Quantize(options.quantize));
  } else if (app.got_subcommand("inspect")) {
    const Inspection inspection =
        Inspect(options.inspect, DeviceId::Parse(options.inspected_device));
    options.dot ? Print(ToDot(inspection)) : print(inspection);
    if (!inspection.problems.empty()) return kFailure;
  } else if (options.markdown) {
    Print(ToMarkdown(ListOperators("")));
  } else if (options.op.empty()) {
    print(ListOperators(""));
  } else {
    print(ListOperators(options.op).at(0));
  }
  return kSuccess;
}

ExitCode ParseAndExecute(int argc, char** argv) {
  Options options;
  CLI::App app("Runs, inspects and quantises MXNet models.", "opreg");
  app.require_subcommand(0, 1)->footer(
      "Defaults are in parentheses. Exit status: 0 success, 1 failure, 2 bad usage.");
  app.get_formatter()->column_width(32);
  AddCommonOptions(app, options);
  const auto add_command = [&](const char* name, const char* help) -> CLI::App& {
    return AddCommonOptions(*app.add_subcommand(name, help), options);
  };

  AddRunOptions(add_command("run", "Run a model: top classes or boxes, latency and throughput"),
                options.run);
  AddProfileOptions(add_command("profile", "Time each step of a model"), options);
  CLI::App& inspect = add_command("inspect", "Describe a model, its costs, and anything it lacks");
  inspect.add_flag("--dot", options.dot, "Print the graph for Graphviz");
  inspect
      .add_option("--device", options.inspected_device,
                  "With gpu, also show what would run on the host (cpu)")
      ->type_name("cpu|gpu");
  AddModelOptions(inspect, options.inspect);
  AddQuantizeOptions(add_command("quantize", "Write a model in int8, calibrated on samples"),
                     options.quantize);
  CLI::App& ops = add_command("ops", "List the operators, or describe one");
  ops.add_option("NAME", options.op, "An operator or an alias")->type_name("");
  ops.add_flag("--markdown", options.markdown, "Print the reference of all operators")
      ->excludes("NAME");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);  // Prints the help or the version.
    return kSuccess;
  } catch (const CLI::ExtrasError&) {
    if (!app.get_subcommands().empty()) throw;
    std::string commands;
    for (const CLI::App* command : app.get_subcommands(nullptr)) {
      commands += Str(commands.empty() ? "" : ", ", command->get_name());
    }
    throw CLI::ParseError(
        Str("expected a command (", commands, "), but found '", app.remaining().at(0), "'"),
        kMisuse);
  }
  // --json may also come before the command, where CLI11 would not see what it excludes.
  if (options.json && (options.dot || options.markdown)) {
    throw CLI::ExcludesError("--json", options.dot ? "--dot" : "--markdown");
  }
  if (!app.get_subcommands().empty()) return Execute(app, options);
  if (options.json) throw CLI::RequiredError("A command");
  std::fputs(app.help().c_str(), stderr);
  return kMisuse;
}

// Abseil's own unwinder needs frame pointers, which optimised code lacks.
int Unwind(void** frames, int* sizes, int most, int /*skipped*/, const void* /*context*/,
           int* dropped) {
  const int depth = backtrace(frames, most);
  if (sizes != nullptr) std::fill_n(sizes, depth, 0);
  if (dropped != nullptr) *dropped = 0;
  return depth;
}

// Only the program does this. The library leaves signals to its host.
void PrintStackTraceOnCrash(const char* program) {
  void* frame = nullptr;
  backtrace(&frame, 1);  // Its first call allocates, which a signal handler must not.
  absl::SetStackUnwinder(Unwind);
  absl::InitializeSymbolizer(program);
  absl::FailureSignalHandlerOptions options;
  options.call_previous_handler = true;  // A sanitizer's, for one.
  const auto on_termination = std::signal(SIGTERM, SIG_DFL);
  absl::InstallFailureSignalHandler(options);
  std::signal(SIGTERM, on_termination);  // That is no crash.
}

ExitCode Main(int argc, char** argv) {
  PrintStackTraceOnCrash(argv[0]);
  const auto fail = [&](ExitCode code, const std::string& message) {
    std::fprintf(stderr, "opreg: %s\n", Printable(message).c_str());
    // Parsing may have stopped before it came to the flag.
    if (std::find(argv, argv + argc, std::string_view("--json")) != argv + argc) {
      std::fputs(ErrorToJson(message).c_str(), stdout);
    }
    return code;
  };
  try {
    return ParseAndExecute(argc, argv);
  } catch (const CLI::ParseError& error) {
    return fail(kMisuse, Str(error.what(), "; see --help"));
  } catch (const std::bad_alloc&) {
    return fail(kFailure, "out of memory");
  } catch (const std::exception& error) {
    return fail(kFailure, error.what());
  }
}

}  // namespace
}  // namespace opreg::cli

int main(int argc, char** argv) { return opreg::cli::Main(argc, argv); }
