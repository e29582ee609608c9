#include "api/model_state.h"
#include "api/session_outputs.h"
#include "base/c_boundary.h"
#include "opreg/model.h"

namespace opreg {
namespace internal {

class SessionState {
 public:
  SessionState(std::shared_ptr<ModelState> model, std::optional<DeviceId> device)
      : model_(std::move(model)),
        seat_{model_->AddSession(device)},
        runner_(seat_.replica),
        outputs_(model_->signature().outputs()) {}

  DeviceId device() const { return seat_.replica.device(); }

  std::span<const TensorView> Run(std::span<const TensorView> inputs, const RunOptions& options) {
    std::span<const TensorView> outputs;
    Use(inputs, options, [&] {
      try {
        runner_.RunAll([&](std::span<const Value> results) { return outputs_.Prepare(results); },
                       options);
      } catch (...) {
        outputs_.Abandon();
        throw;
      }
      outputs = outputs_.Commit();
    });
    return outputs;
  }

  void RunInto(std::span<const TensorView> inputs, std::span<const MutableTensorView> outputs,
               const RunOptions& options) {
    Use(inputs, options, [&] { runner_.Run(outputs, options); });
  }

 private:
  void Use(std::span<const TensorView> inputs, const RunOptions& options, FunctionRef<void()> run) {
    const KeepErrno keep;
    // Pairs with the release in ~Turn.
    Require(!is_running_.exchange(true, std::memory_order_acquire),
            "the session is running already: give each thread its own, or use the model's Run");
    const Turn turn{is_running_};
    seat_.replica.counter(Counter::kRunning).fetch_add(1, std::memory_order_relaxed);
    seat_.replica.CountRun([&] {
      runner_.Bind(inputs, options, random_.NextRun());
      run();
    });
  }

  struct Seat {
    ~Seat() { replica.sessions().fetch_sub(1, std::memory_order_relaxed); }
    Replica& replica;
  };
  struct Turn {
    ~Turn() { is_running.store(false, std::memory_order_release); }
    std::atomic<bool>& is_running;
  };

  const std::shared_ptr<ModelState> model_;
  const Seat seat_;
  Runner runner_;
  SessionOutputs outputs_;
  RandomSource random_;
  std::atomic<bool> is_running_ = false;
};

}  // namespace internal

namespace {

internal::SessionState& StateOf(const std::unique_ptr<internal::SessionState>& state) {
  Require(state != nullptr, "the session has been moved from");
  return *state;
}

}  // namespace

Session::Session(const Model& model)
    : state_(std::make_unique<internal::SessionState>(model.state_, std::nullopt)) {}

Session::Session(const Model& model, DeviceId device)
    : state_(std::make_unique<internal::SessionState>(model.state_, device)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

DeviceId Session::device() const { return StateOf(state_).device(); }

std::span<const TensorView> Session::Run(ListOf<TensorView> inputs, const RunOptions& options) {
  return StateOf(state_).Run(inputs, options);
}

void Session::RunInto(ListOf<TensorView> inputs, ListOf<MutableTensorView> outputs,
                      const RunOptions& options) {
  StateOf(state_).RunInto(inputs, outputs, options);
}

}  // namespace opreg
