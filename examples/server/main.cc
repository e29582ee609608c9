// An inference server that speaks the Open Inference Protocol. docs/server.md is its manual.
#include <charconv>
#include <csignal>
#include <cstdio>

#include "http.h"

namespace {

using opreg::Require;

constexpr char kUsage[] = R"(usage: opreg_server FOLDER [OPTION VALUE]...

Serves each NAME-symbol.json of the folder, and each subfolder NAME that has a model.

  --host ADDRESS        Where to listen (127.0.0.1). There is no authentication.
  --port N              0 takes any that is free (8000).
  --connections N       How many are served at once; others wait (64).
  --max-request-mib N   The largest request, after decompression (64).
  --memory-mib N        The most working memory of each model (4096).
  --timeout-ms N        The longest that an inference may take (60000).
  --device cpu|gpu:N    May be repeated; each request goes to the least busy (cpu).
)";

struct Options {
  std::string folder;
  server::HttpOptions http;
  opreg::LoadOptions load = {.memory_limit = int64_t{4096} << 20};
};

Options ParseOptions(std::span<char*> words) {
  Options options;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (!word.starts_with('-')) {
      Require(options.folder.empty(), "expected one folder, found also '", word, "'");
      options.folder = word;
      continue;
    }
    const std::string_view value = ++i < words.size() ? words[i] : "";
    const auto number = [&](int64_t low, int64_t high) {
      int64_t n = 0;
      const auto [end, error] = std::from_chars(value.begin(), value.end(), n);
      Require(error == std::errc() && end == value.end() && n >= low && n <= high, word,
              " takes a number from ", low, " to ", high, ", found '", value, "'");
      return n;
    };
    if (word == "--host") {
      Require(!value.empty(), "--host takes an address");
      options.http.host = value;
    } else if (word == "--port") {
      options.http.port = number(0, 65535);
    } else if (word == "--connections") {
      options.http.connections = number(1, 512);  // httplib uses select.
    } else if (word == "--max-request-mib") {
      options.http.max_request_bytes = number(1, 1 << 16) << 20;
    } else if (word == "--memory-mib") {
      options.load.memory_limit = number(1, 1 << 24) << 20;
    } else if (word == "--timeout-ms") {
      options.http.timeout = std::chrono::milliseconds(number(1, 1 << 30));
    } else if (word == "--device") {
      options.load.devices.push_back(opreg::DeviceId::Parse(value));
    } else {
      opreg::Fail("there is no option ", word);
    }
  }
  Require(!options.folder.empty(), "expected a folder of models");
  return options;
}

void Run(const Options& options) {
  // Blocked before any thread starts, so that only sigwait gets them.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  server::Repository repository(options.folder, options.load);
  std::string names;
  for (const auto& [name, version] : repository.Versions()) names += name + ' ';
  server::Serve(repository, options.http, [&](int port) {
    std::printf("Serving %son %s:%d\n", names.empty() ? "no models yet " : names.c_str(),
                options.http.host.c_str(), port);
    std::fflush(stdout);
    int signal = 0;
    sigwait(&signals, &signal);
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 2 && argv[1] == std::string_view("--help")) return std::fputs(kUsage, stdout) < 0;
  bool is_parsed = false;
  try {
    const Options options = ParseOptions({argv + 1, argv + argc});
    is_parsed = true;
    Run(options);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "opreg_server: %s%s\n", error.what(), is_parsed ? "" : "; see --help");
    return is_parsed ? 1 : 2;
  }
}
