// A library with MXNet's predict API, in a process of its own.
#ifndef OPREG_CLI_COMPARE_PREDICT_PROCESS_H_
#define OPREG_CLI_COMPARE_PREDICT_PROCESS_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "cli/inputs/requests.h"
#include "cli/measure.h"

namespace opreg::cli {

// A library, how it is set up, and the model that it is to run.
struct Engine {
  std::string name;  // For people.
  std::string library;
  ByName<std::string> environment;  // Over that of this process.
  DeviceId device;
  std::string symbol;  // The JSON itself.
  std::string params;  // The file's name.
  Names labels;        // Their dtypes are left to inference.
  double timeout_seconds = 0;
};

struct MemoryUse {
  int64_t peak_bytes = 0;
  int64_t resident_bytes = 0;  // Now.
};

// Whatever the library does, be it to fail, crash, exit or hang, becomes an Error, after which the
// object is of no more use. What it prints is shown only in such an error. Thread-compatible.
class PredictProcess {
 public:
  explicit PredictProcess(Engine engine);
  PredictProcess(const PredictProcess&) = delete;
  PredictProcess& operator=(const PredictProcess&) = delete;

  int version() const { return version_; }  // As 10901, or 0 if the library does not say.
  bool is_opreg() const { return is_opreg_; }

  // The outputs, as constants. It creates a predictor whenever the shapes change.
  std::vector<Value> Run(const std::vector<Input>& inputs);
  Timing Measure(const Duration& duration);  // Repeats the latest run.
  MemoryUse memory() const;

 private:
  // It is killed, and never asked to exit.
  struct Child {
    ~Child();
    int Stop();  // Returns its status.

    pid_t pid = 0;
    int socket = -1;
    int log = -1;
  };

  void Start();
  void Create(const std::vector<Input>& inputs);
  void Send(int64_t number);
  void SendBytes(std::string_view bytes);
  void Write(const void* bytes, size_t size);
  int64_t Receive();
  std::string ReceiveBytes();
  void ReceiveStatus();
  void Read(void* bytes, size_t size);
  [[noreturn]] void FailLost(bool is_late);

  const Engine engine_;
  Child child_;
  const char* activity_ = "loading";
  int version_ = 0;
  bool is_opreg_ = false;
  std::optional<std::vector<Shape>> shapes_;  // Of the predictor's inputs.
};

}  // namespace opreg::cli

#endif  // OPREG_CLI_COMPARE_PREDICT_PROCESS_H_
