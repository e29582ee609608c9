#include "cli/options.h"

#include <CLI/CLI.hpp>

namespace opreg::cli {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kLargestBatch = 1 << 20;

// An option that may be repeated, and takes one word each time, so that files can follow it.
template <typename T>
CLI::Option* AddList(CLI::App& command, const char* name, std::vector<T>& list, const char* help) {
  return command.add_option(name, list, help)->allow_extra_args(false);
}

void AddThreadCount(CLI::App& command, const char* name, int& count, const char* help) {
  command.add_option(name, count, help)->check(Within(1, kMostThreads))->type_name("N");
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
  command
      .add_option("INPUT", workload.inputs,
                  "[NAME=]PATH: a picture, .npy, .npz or .nd; or a folder of them (random)")
      ->type_name("");
  command.add_option("--batch", workload.batch, "Put this many samples into each request (1)")
      ->check(Within(1, kLargestBatch))
      ->type_name("N");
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

void AddPrecisionOptions(CLI::App& command, bool& allow_tf32, std::string& precision) {
  command.add_flag("--tf32", allow_tf32, "Let a GPU round float32 to TF32 in products");
  command
      .add_option("--precision", precision,
                  "Let products round to bfloat16, or on a GPU to float16 (float32)")
      ->check(CLI::IsMember({"float32", "bfloat16", "float16"}).description(""))
      ->type_name("DTYPE");
}

}  // namespace

CLI::Validator Within(double low, double high) {
  const auto check = [=](const std::string& text) {
    const double number = std::strtod(text.c_str(), nullptr);
    if (number >= low && number <= high) return std::string();
    return Str("expected a number from ", low, " to ", high, ", but found '", text, "'");
  };
  return {check, ""};
}

void AddModelOptions(CLI::App& command, ModelOptions& model) {
  AddFileAndShapeOptions(command, model);
  AddList(command, "--dtype", model.dtypes, "The dtype of an input (the model's own)")
      ->type_name("[NAME=]DTYPE");
  AddOutputOption(command, model);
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
  CLI::Option* draw =
      command.add_option("--draw", run.draw, "Draw a detector's boxes into a copy of each picture");
  command
      .add_option("--threshold", run.threshold,
                  Str("The lowest score to draw (", run.threshold, ")"))
      ->check(Within(0, 1))
      ->type_name("SCORE")
      ->needs(draw->type_name("FILE|FOLDER"));

  command.option_defaults()->group("Devices");
  AddList(command, "--device", run.devices,
          "Where the callers run, in turn, such as gpu:0,gpu:1 (cpu)")
      ->delimiter(',')
      ->type_name("LIST");
  AddPrecisionOptions(command, run.allow_tf32, run.precision);

  command.option_defaults()->group("Timing");
  AddThreadCount(command, "--threads", run.threads,
                 "Callers at once, each with its own predictor (one per device)");
  AddThreadCount(command, "--threads-per-request", run.threads_per_request,
                 "The most threads in one request (the cores, divided among callers)");
  AddDurationOptions(command, run.duration);
}

void AddCompareOptions(CLI::App& command, CompareOptions& compare) {
  AddList(command, "--against", compare.against,
          "MXNet's libmxnet.so, saved outputs, a precision, a device, or another model")
      ->required()
      ->type_name("WHAT");
  AddWorkloadOptions(command, compare);

  command.option_defaults()->group("Comparing");
  command
      .add_option("--tolerance", compare.tolerance,
                  "The largest error (0.001; or an RMS of 0.05 in 16 bits, and of 0.15 in int8)")
      ->check(Within(0, 100))
      ->type_name("SHARE");
  command.add_flag("--unfused", compare.unfused, "Turn off MXNet's fusion");
  command.add_flag("--no-layers", compare.skips_layers, "Do not look for the layer that diverges");
  command
      .add_option("--samples", compare.draws,
                  Str("Without inputs, make up this many requests (", compare.draws, ")"))
      ->check(Within(1, kMaxExtent))
      ->type_name("N");
  command.add_option("--seed", compare.seed, Str("For those (", compare.seed, ")"))->type_name("N");
  command
      .add_option("--timeout", compare.timeout_seconds,
                  Str("How long a library may take to answer (", compare.timeout_seconds, ")"))
      ->check(Within(1, 1e6))
      ->type_name("S");

  command.option_defaults()->group("Devices");
  command.add_option("--device", compare.device, "Where opreg runs the model (cpu)")
      ->type_name("cpu|gpu:N");
  AddPrecisionOptions(command, compare.allow_tf32, compare.precision);

  command.option_defaults()->group("Timing");
  AddThreadCount(command, "--threads", compare.threads,
                 "The threads that each side gets (the cores)");
  AddDurationOptions(command, compare.duration);
  command.footer(
      "Defaults are in parentheses. Exit status: 0 the outputs agree, 1 they differ, "
      "2 bad usage,\n3 they could not be compared.");
}

void AddProfileOptions(CLI::App& command, ProfileOptions& profile) {
  AddWorkloadOptions(command, profile);

  command.option_defaults()->group("Results");
  command.add_flag("--sort", profile.sort, "List the slowest steps first (as they run)");
  command.add_option("--trace", profile.trace, "Write a Chrome trace too")->type_name("FILE");

  command.option_defaults()->group("Devices");
  command.add_option("--device", profile.device, "Where the model runs (cpu)")
      ->type_name("cpu|gpu:N");
  AddPrecisionOptions(command, profile.allow_tf32, profile.precision);

  command.option_defaults()->group("Timing");
  AddThreadCount(command, "--threads", profile.threads,
                 "The most threads in the request (the cores)");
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

void AddServeOptions(CLI::App& command, ServeOptions& serve) {
  AddModelOptions(command, serve.model);
  command.get_option("MODEL")->description("A model, or a model repository of Triton's");
  command.get_option("--shape")->description("Of an input, with -1 where it may vary: data=-1,128");
  command.remove_option(command.get_option("--size"));
  command.add_option("ARGUMENT", serve.triton_arguments, "After --, more for tritonserver")
      ->group("Options")
      ->type_name("");
  command.add_option("--name", serve.name, "What clients call it (its prefix)")->type_name("NAME");

  command.option_defaults()->group("Devices");
  AddList(command, "--device", serve.devices, "Such as gpu:0,cpu (every GPU, or else the CPU)")
      ->delimiter(',')
      ->type_name("LIST");
  AddThreadCount(command, "--instances", serve.instances,
                 "Runs at once on each (2, or 1 on a GPU)");
  AddThreadCount(command, "--threads", serve.threads, "The most threads in one run (the cores)");
  command
      .add_option("--memory-limit", serve.memory_limit_mib,
                  Str("Working memory on each; 0 for no limit (", kDefaultMemoryLimitMib, ")"))
      ->check(Within(0, kMaxExtent))
      ->type_name("MIB");
  AddPrecisionOptions(command, serve.allow_tf32, serve.precision);

  command.option_defaults()->group("Server");
  command
      .add_option("--max-batch-size", serve.max_batch_size,
                  Str("The most rows in a batch; 0 for no batches (", serve.max_batch_size, ")"))
      ->check(Within(0, kMaxExtent))
      ->type_name("N");
  command.add_option("--address", serve.address, Str("Where to listen (", serve.address, ")"))
      ->type_name("IP");
  command
      .add_option("--port", serve.port,
                  Str("For HTTP; gRPC and metrics take the next two (", serve.port, ")"))
      ->check(Within(1, 65533))
      ->type_name("N");
}

}  // namespace opreg::cli
