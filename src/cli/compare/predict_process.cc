#include "cli/compare/predict_process.h"

#include <absl/cleanup/cleanup.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>

#include "base/text.h"
#include "cli/compare/worker.h"
#include "cli/installation.h"
#include "format/array_file.h"
#include "graph/attr_text.h"

namespace opreg::cli {
namespace {

template <typename Number>
std::string_view BytesOf(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

template <typename Number>
std::vector<Number> NumbersIn(std::string_view bytes) {
  std::vector<Number> numbers(bytes.size() / sizeof(Number));
  bytes.copy(reinterpret_cast<char*>(numbers.data()), numbers.size() * sizeof(Number));
  return numbers;
}

// The last few lines of an error or a log, without MXNet's stack trace.
std::string LastWords(std::string_view text) {
  constexpr size_t kMostLines = 3;
  constexpr size_t kLongestLine = 400;
  Names lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    const std::string_view line = Trim(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    const auto starts = [&](const char* start) { return line.starts_with(start); };
    const char* const traces[] = {"[bt]", "Stack trace", "Traceback", "File \""};
    if (line.empty() || std::ranges::any_of(traces, starts)) continue;
    if (lines.size() == kMostLines) lines.erase(lines.begin());
    lines.emplace_back(line.substr(0, kLongestLine));
  }
  return Join(lines, " ");
}

std::string TailOf(int file) {
  constexpr off_t kMostBytes = 1 << 14;
  std::string tail(kMostBytes, '\0');
  const off_t start = std::max<off_t>(0, lseek(file, 0, SEEK_END) - kMostBytes);
  tail.resize(std::max<ssize_t>(0, pread(file, tail.data(), tail.size(), start)));
  return tail;
}

Names EnvironmentWith(const ByName<std::string>& changes) {
  Names entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!changes.contains(text.substr(0, text.find('=')))) entries.emplace_back(text);
  }
  for (const auto& [name, text] : changes) entries.push_back(Str(name, "=", text));
  return entries;
}

std::vector<char*> PointersTo(Names& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  for (size_t i = 0; i < texts.size(); ++i) pointers[i] = texts[i].data();
  return pointers;
}

}  // namespace

int PredictProcess::Child::Stop() {
  int status = 0;
  if (pid == 0) return status;
  kill(pid, SIGKILL);  // One that is ending already keeps its own status.
  waitpid(std::exchange(pid, 0), &status, 0);
  return status;
}

PredictProcess::Child::~Child() {
  Stop();
  if (socket >= 0) close(socket);
  if (log >= 0) close(log);
}

PredictProcess::PredictProcess(Engine engine) : engine_(std::move(engine)) {
  Start();
  ReceiveStatus();
  version_ = static_cast<int>(Receive());
  is_opreg_ = Receive() != 0;
}

void PredictProcess::Start() {
  int ends[2];
  child_.log = memfd_create("log", MFD_CLOEXEC);
  if (child_.log < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    Fail("cannot start a process: ", std::generic_category().message(errno));
  }
  child_.socket = ends[0];
  const timeval timeout = {static_cast<time_t>(std::ceil(engine_.timeout_seconds)), 0};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(child_.socket, SOL_SOCKET, option, &timeout, sizeof timeout);
  }

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const absl::Cleanup cleanup = [&] {
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
  };
  posix_spawn_file_actions_adddup2(&actions, child_.log, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, child_.log, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  const std::string program = LibraryFolder() / "opreg/opreg-worker";
  Names arguments = {program, engine_.library};
  Names environment = EnvironmentWith(engine_.environment);
  const int error = posix_spawn(&child_.pid, program.c_str(), &actions, nullptr,
                                PointersTo(arguments).data(), PointersTo(environment).data());
  Require(error == 0, "cannot start ", Quoted(program), ": ",
          std::generic_category().message(error));
}

void PredictProcess::Create(const std::vector<Input>& inputs) {
  activity_ = "creating a predictor";
  Names names;
  std::vector<uint32_t> starts = {0};
  std::vector<uint32_t> extents;
  std::vector<int> dtypes;
  for (const Input& input : inputs) {
    names.push_back(input.value.name);
    extents.insert(extents.end(), input.value.shape.begin(), input.value.shape.end());
    starts.push_back(extents.size());
    dtypes.push_back(static_cast<int>(input.value.dtype));
  }
  if (std::ranges::count(dtypes, static_cast<int>(DType::kFloat32)) == std::ssize(dtypes)) {
    dtypes.clear();  // Before 1.6, MXNet takes none.
  } else {
    names.insert(names.end(), engine_.labels.begin(), engine_.labels.end());
    dtypes.resize(names.size(), -1);
  }
  Send(kWorkerCreate);
  SendBytes(engine_.symbol);
  SendBytes(engine_.params);
  Send(engine_.device.is_gpu() ? 2 : 1);
  Send(engine_.device.index());
  for (const size_t count : {inputs.size(), dtypes.size(), names.size()}) Send(count);
  for (const std::string& name : names) SendBytes(name);
  for (const auto bytes : {BytesOf(starts), BytesOf(extents), BytesOf(dtypes)}) SendBytes(bytes);
  ReceiveStatus();
}

std::vector<Value> PredictProcess::Run(const std::vector<Input>& inputs) {
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Input& input : inputs) shapes.push_back(input.value.shape);
  if (shapes != shapes_) Create(inputs);
  shapes_ = shapes;

  activity_ = "running the model";
  Send(kWorkerRun);
  Send(std::ssize(inputs));
  for (const Input& input : inputs) {
    SendBytes(input.value.name);
    Send(input.value.shape.size());
    SendBytes(input.elements);
  }
  ReceiveStatus();
  std::vector<Value> outputs(Receive());
  for (Value& output : outputs) {
    ReceiveStatus();
    const std::optional<DType> dtype = DTypeFromCode(Receive());
    if (!dtype) Fail(engine_.name, " gave an output in a dtype that opreg does not have");
    output = {Shape(), *dtype};
    for (const uint32_t extent : NumbersIn<uint32_t>(ReceiveBytes())) output.shape.Append(extent);
    const std::string elements = ReceiveBytes();
    Require(std::ssize(elements) == output.bytes(), engine_.name, " gave an output of shape ",
            output.shape, ", which the predict API cannot fetch");
    output.constant = CopyConstant(elements);
  }
  return outputs;
}

Timing PredictProcess::Measure(const Duration& duration) {
  constexpr double kSlice = 0.25;  // So that only a hang outlasts the timeout.
  std::vector<double> latencies;
  double seconds = 0;
  do {
    const double left = duration.repeat ? kSlice : std::min(kSlice, duration.seconds - seconds);
    Send(kWorkerTime);
    Send(std::llround(1e9 * left));
    Send(duration.repeat ? *duration.repeat - std::ssize(latencies) : kMaxExtent);
    ReceiveStatus();
    for (const int64_t nanoseconds : NumbersIn<int64_t>(ReceiveBytes())) {
      seconds += latencies.emplace_back(1e-9 * nanoseconds);
    }
  } while (duration.repeat ? std::ssize(latencies) < *duration.repeat : seconds < duration.seconds);
  return {std::ssize(latencies), seconds, Percentile(latencies, 50), Percentile(latencies, 99)};
}

// Not from getrusage, whose peak includes what this process had when it started the other.
MemoryUse PredictProcess::memory() const {
  const std::string status = ReadFile(Str("/proc/", child_.pid, "/status"));
  const auto bytes = [&](std::string_view key) -> int64_t {
    const size_t at = status.find(key);
    return at == std::string::npos ? 0 : 1024 * std::strtoll(&status[at + key.size()], nullptr, 10);
  };
  return {bytes("VmHWM:"), bytes("VmRSS:")};
}

void PredictProcess::Send(int64_t number) { Write(&number, sizeof number); }

void PredictProcess::SendBytes(std::string_view bytes) {
  Send(std::ssize(bytes));
  Write(bytes.data(), bytes.size());
}

void PredictProcess::Write(const void* bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        send(child_.socket, static_cast<const char*>(bytes) + done, size - done, MSG_NOSIGNAL));
    if (count < 0) FailLost(errno == EAGAIN);
    done += count;
  }
}

int64_t PredictProcess::Receive() {
  int64_t number = 0;
  Read(&number, sizeof number);
  return number;
}

std::string PredictProcess::ReceiveBytes() {
  std::string bytes(Receive(), '\0');
  Read(bytes.data(), bytes.size());
  return bytes;
}

void PredictProcess::ReceiveStatus() {
  if (Receive() == kWorkerSucceeded) return;
  const std::string function = ReceiveBytes();
  Fail(engine_.name, " failed in ", function, ": ", LastWords(ReceiveBytes()));
}

void PredictProcess::Read(void* bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(recv(child_.socket, static_cast<char*>(bytes) + done, size - done, 0));
    if (count <= 0) FailLost(count < 0 && errno == EAGAIN);
    done += count;
  }
}

void PredictProcess::FailLost(bool is_late) {
  const int status = child_.Stop();
  const std::string fate =
      is_late ? Str("gave no answer for ", engine_.timeout_seconds, " s (see --timeout)")
      : WIFSIGNALED(status) ? Str("died of signal ", WTERMSIG(status), " (",
                                  std::string(strsignal(WTERMSIG(status))), ")")
                            : Str("ended its process with status ", WEXITSTATUS(status));
  const std::string words = LastWords(TailOf(child_.log));
  Fail(engine_.name, " ", fate, " while ", activity_,
       words.empty() ? "" : "; it last printed: ", words);
}

}  // namespace opreg::cli
