// The program `opreg`. This file lists its commands; docs/cli.md is the manual.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>
#include <new>

#include "base/text.h"
#include "cli/crash.h"
#include "cli/dot.h"
#include "cli/exec.h"
#include "cli/json.h"
#include "cli/options.h"
#include "cli/plugins.h"

namespace opreg::cli {
namespace {

enum ExitCode { kSuccess = 0, kFailure = 1, kMisuse = 2, kNotCompared = 3 };

struct Options {
  RunOptions run;
  CompareOptions compare;
  ProfileOptions profile;
  QuantizeCommand quantize;
  ServeOptions serve;
  ModelOptions inspect;
  std::string inspected_device = "cpu";
  std::string op;
  Names plugins;
  char** command = nullptr;  // For exec.
  bool json = false;
  bool dot = false;
  bool markdown = false;
};

CLI::App& AddCommonOptions(CLI::App& command, Options& options) {
  command.set_version_flag("--version", "opreg " OPREG_CLI_VERSION, "Print the version and exit");
  command.add_flag("--json", options.json, "Print JSON, errors included");
  return command;
}

void Print(const std::string& text) {
  const bool is_written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size();
  Require(is_written && std::fflush(stdout) == 0, "cannot write to the standard output");
}

void PrintError(const std::string& message) {
  std::fprintf(stderr, "opreg: %s\n", Printable(message).c_str());
}

ExitCode ReportFailures(const std::vector<FailedSample>& failures) {
  for (const auto& [file, error] : failures) {
    const bool names_file = error.find(Quoted(file)) != std::string::npos;
    PrintError(names_file ? error : Str(Quoted(file), ": ", error));
  }
  return failures.empty() ? kSuccess : kFailure;
}

ExitCode Execute(const CLI::App& app, const Options& options) {
  const auto print = [&](const auto& report) {
    Print(options.json ? ToJson(report) : ToText(report));
  };
  LoadPlugins(options.plugins);
  ExitCode code = kSuccess;
  if (app.got_subcommand("run")) {
    const RunReport report = Run(options.run);
    print(report);
    code = ReportFailures(report.failures);
  } else if (app.got_subcommand("compare")) {
    Require(!IsUnderExec(), "compare cannot run under opreg exec, which hides MXNet from it");
    const Comparison comparison = Compare(options.compare);
    print(comparison);
    ReportFailures(comparison.failures);
    if (comparison.verdict == Verdict::kDiffer) code = kFailure;
    if (comparison.verdict == Verdict::kInconclusive) code = kNotCompared;
  } else if (app.got_subcommand("profile")) {
    ProfileReport report = Profile(options.profile);
    if (!options.profile.trace.empty()) WriteFile(options.profile.trace, ToTrace(report));
    if (options.profile.sort) SortSlowestFirst(report);
    print(report);
  } else if (app.got_subcommand("quantize")) {
    print(Quantize(options.quantize));
  } else if (app.got_subcommand("serve")) {
    Serve(options.serve);
  } else if (app.got_subcommand("inspect")) {
    const Inspection inspection =
        Inspect(options.inspect, DeviceId::Parse(options.inspected_device));
    options.dot ? Print(ToDot(inspection)) : print(inspection);
    if (!inspection.problems.empty()) code = kFailure;
  } else if (app.got_subcommand("exec")) {
    if (*options.command != nullptr) Exec(options.command);
    throw CLI::ParseError("expected a command to run, as in 'opreg exec -- ./server'", kMisuse);
  } else if (options.markdown) {
    Print(ToMarkdown(ListOperators("")));
  } else if (options.op.empty()) {
    print(ListOperators(""));
  } else {
    print(ListOperators(options.op).at(0));
  }
  return code;
}

// Sets `on_error` to what an exception is to end the program with.
ExitCode ParseAndExecute(int argc, char** argv, ExitCode& on_error) {
  Options options;
  options.command = argv + argc;
  CLI::App app("Runs, compares, serves, inspects and quantises MXNet models.", "opreg");
  app.require_subcommand(0, 1)->footer(
      "Defaults are in parentheses. Exit status: 0 success, 1 failure, 2 bad usage.");
  app.get_formatter()->column_width(32);
  AddCommonOptions(app, options);
  const auto add_command = [&](const char* name, const char* help) -> CLI::App& {
    CLI::App& command = AddCommonOptions(*app.add_subcommand(name, help), options);
    command.add_option("--plugin", options.plugins, "Load a plug-in first; may be repeated")
        ->allow_extra_args(false)
        ->type_name("FILE");
    return command;
  };

  AddRunOptions(add_command("run", "Run a model: top classes or boxes, latency and throughput"),
                options.run);
  AddCompareOptions(add_command("compare", "Check that a model gives the same answers as on MXNet"),
                    options.compare);
  AddProfileOptions(add_command("profile", "Time each step of a model"), options.profile);
  CLI::App& inspect = add_command("inspect", "Describe a model, its costs, and anything it lacks");
  inspect.add_flag("--dot", options.dot, "Print the graph for Graphviz");
  inspect
      .add_option("--device", options.inspected_device,
                  "With gpu, also show what would run on the host (cpu)")
      ->type_name("cpu|gpu");
  AddModelOptions(inspect, options.inspect);
  AddQuantizeOptions(add_command("quantize", "Write a model in int8, calibrated on samples"),
                     options.quantize);
  app.add_subcommand("exec", "Run a program that uses MXNet on opreg instead")
      ->footer("The program and its arguments follow: opreg exec -- python app.py");
  AddServeOptions(add_command("serve", "Serve a model over HTTP and gRPC, with Triton"),
                  options.serve);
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
  if (app.got_subcommand("compare")) on_error = kNotCompared;
  if (!app.get_subcommands().empty()) return Execute(app, options);
  if (options.json) throw CLI::RequiredError("A command");
  std::fputs(app.help().c_str(), stderr);
  return kMisuse;
}

ExitCode Main(int argc, char** argv) {
  PrintStackTraceOnCrash(argv[0]);
  argc = CountOwnArguments(argc, argv);
  const auto fail = [&](ExitCode code, const std::string& message) {
    PrintError(message);
    // Parsing may have stopped before it came to the flag.
    if (std::find(argv, argv + argc, std::string_view("--json")) != argv + argc) {
      std::fputs(ErrorToJson(message).c_str(), stdout);
    }
    return code;
  };
  ExitCode on_error = kFailure;
  try {
    return ParseAndExecute(argc, argv, on_error);
  } catch (const CLI::ParseError& error) {
    return fail(kMisuse, Str(error.what(), "; see --help"));
  } catch (const std::bad_alloc&) {
    return fail(on_error, "out of memory");
  } catch (const std::exception& error) {
    return fail(on_error, error.what());
  }
}

}  // namespace
}  // namespace opreg::cli

int main(int argc, char** argv) { return opreg::cli::Main(argc, argv); }
