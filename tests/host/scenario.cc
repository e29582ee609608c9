#include "host/scenario.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace host {
namespace {

constexpr int kSecondsUntilHung = 300;

struct Scenario {
  void (*body)();
  int runs;
};

std::map<std::string, Scenario>& Scenarios() {
  static std::map<std::string, Scenario> scenarios;
  return scenarios;
}

int64_t ProcessStatus(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return std::stoll(line.substr(field.size()));
  }
  Fail("no " + field + " in /proc/self/status");
}

bool HoldsOnce(const Scenario& scenario) {
  const int output = memfd_create("output", 0);
  const bool succeeded = SucceedsInChild([&] {
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    scenario.body();
  });
  std::string printed(lseek(output, 0, SEEK_END), '\0');
  CHECK(pread(output, printed.data(), printed.size(), 0) >= 0);
  close(output);
  std::fputs(printed.c_str(), stderr);
  return succeeded && printed.empty();
}

int Repeat(const Scenario& scenario, int runs) {
  const char* seconds = std::getenv("OPREG_STRESS_SECONDS");
  const auto end = std::chrono::steady_clock::now() +
                   std::chrono::seconds(seconds == nullptr ? 0 : std::stoi(seconds));
  for (int run = 1; run <= runs || std::chrono::steady_clock::now() < end; ++run) {
    if (HoldsOnce(scenario)) continue;
    std::fprintf(stderr, "run %d failed, or printed something\n", run);
    return 1;
  }
  return 0;
}

}  // namespace

bool AddScenario(const char* name, void (*body)(), int runs) {
  return Scenarios().emplace(name, Scenario{body, runs}).second;
}

void Fail(const std::string& what, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, what.c_str());
  _exit(1);
}

void Skip(const std::string& reason) {
  std::fprintf(stderr, "SKIPPED: %s\n", reason.c_str());
  _exit(1);
}

void RunTogether(int count, const std::function<void(int)>& body) {
  std::atomic<int> waiting = count;
  std::vector<std::thread> threads(count);
  for (int i = 0; i < count; ++i) {
    threads[i] = std::thread([&, i] {
      --waiting;
      while (waiting > 0) std::this_thread::yield();
      body(i);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

void RunOnNewThread(const std::function<void()>& body) { std::thread(body).join(); }

bool SucceedsInChild(const std::function<void()>& body) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(kSecondsUntilHung);
    body();
    std::exit(0);
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child);
  if (WIFSIGNALED(status)) std::fprintf(stderr, "killed by signal %d\n", WTERMSIG(status));
  return status == 0;
}

void RepeatForEver(int count, const std::function<void(int)>& body) {
  std::atomic<int> waiting = count;
  for (int i = 0; i < count; ++i) {
    std::thread([&waiting, body, i] {
      body(i);
      --waiting;
      for (;;) body(i);
    }).detach();
  }
  while (waiting > 0) std::this_thread::yield();
}

int CountThreads() { return static_cast<int>(ProcessStatus("Threads:")); }

int CountCpus() {
  cpu_set_t mask;
  CHECK(sched_getaffinity(0, sizeof mask, &mask) == 0);
  return CPU_COUNT(&mask);
}

bool HasSeveralCpus() {
  constexpr int64_t kUsualPeriod = 100'000;
  for (const char* path : {"/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us"}) {
    int64_t quota = 0;
    if (std::ifstream(path) >> quota && quota > 0 && quota <= kUsualPeriod) return false;
  }
  return CountCpus() > 1;
}

double ResidentMiB() { return static_cast<double>(ProcessStatus("RssAnon:")) / 1024; }

int RunScenario(int argc, char** argv) {
  const auto found = Scenarios().find(argc > 1 ? argv[1] : "");
  if (found == Scenarios().end()) {
    std::printf("usage: %s SCENARIO [RUNS]\n\n", argv[0]);
    for (const auto& [name, scenario] : Scenarios()) std::printf("  %s\n", name.c_str());
    return 2;
  }
  unsetenv("OPREG_NUM_CPUS");
  unsetenv("OPREG_NUM_THREADS");
  unsetenv("OMP_NUM_THREADS");
  return Repeat(found->second, argc > 2 ? std::stoi(argv[2]) : found->second.runs);
}

}  // namespace host
