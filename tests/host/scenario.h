// A stand-in for somebody's server. Each scenario runs in fresh processes that have not loaded the
// library yet, and holds if every one of them ends with status 0 and has printed nothing.
//
//   host                    lists the scenarios
//   host SCENARIO [RUNS]    runs one, RUNS times or for OPREG_STRESS_SECONDS, whichever is longer
#ifndef OPREG_TESTS_HOST_SCENARIO_H_
#define OPREG_TESTS_HOST_SCENARIO_H_

#include <functional>
#include <string>

// CMakeLists.txt looks for this at the start of a line, and makes a test of each.
#define SCENARIO(name, runs)                                                      \
  void name();                                                                    \
  [[maybe_unused]] const bool k##name = ::host::AddScenario(#name, name, (runs)); \
  void name()

#define CHECK(...) ((__VA_ARGS__) ? void() : ::host::Fail(#__VA_ARGS__, __FILE__, __LINE__))

namespace host {

bool AddScenario(const char* name, void (*body)(), int runs);
int RunScenario(int argc, char** argv);

// Ends the process at once, from any thread.
[[noreturn]] void Fail(const std::string& what, const char* file = __builtin_FILE(),
                       int line = __builtin_LINE());

// The same, for a scenario that this machine cannot run. CTest reports it as skipped.
[[noreturn]] void Skip(const std::string& reason);

// Releases all threads together, as a server's workers are when it starts, and waits for them.
void RunTogether(int count, const std::function<void(int)>& body);
void RunOnNewThread(const std::function<void()>& body);

// Forks. The child runs `body` and calls exit. Returns whether its status was 0.
bool SucceedsInChild(const std::function<void()>& body);

// Starts threads that never end, and returns when each has been through `body` once.
void RepeatForEver(int count, const std::function<void(int)>& body);

int CountThreads();
int CountCpus();        // In the affinity mask.
bool HasSeveralCpus();  // Also as far as a container's quota goes.
double ResidentMiB();

}  // namespace host

#endif  // OPREG_TESTS_HOST_SCENARIO_H_
