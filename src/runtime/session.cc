#include <absl/cleanup/cleanup.h>

#include "base/c_boundary.h"
#include "opreg/model.h"
#include "runtime/model_state.h"

namespace opreg {
namespace internal {

class SessionState {
 public:
  SessionState(std::shared_ptr<ModelState> model, std::optional<DeviceId> device)
      : model_(std::move(model)),
        next_(model_->outputs().size()),
        outputs_(next_.size()),
        replica_(model_->TakeLeast(device,
                                   [](Replica& r) -> std::atomic<int64_t>& { return r.sessions; })),
        context_(&replica_, model_->threads) {}
  ~SessionState() { replica_.sessions.fetch_sub(1, std::memory_order_relaxed); }

  DeviceId device() const { return replica_.device; }

  // The outputs are double-buffered. A run writes one half while it may read the other, so the
  // last good outputs can be its inputs, and outlive it if it fails.
  std::span<const TensorView> Run(std::span<const TensorView> inputs, const RunOptions& options) {
    Use(inputs, options, [&] {
      Buffer larger;
      context_.RunAll({{}, options, random_.NextRun()},
                      [&](std::span<const TensorInfo> infos) { return Allocate(infos, larger); });
      if (larger.size() > 0) {
        memory_ = std::move(larger);
        spare_offset_ = 0;
      }
      spare_offset_ = memory_.size() / 2 - spare_offset_;
      std::copy(next_.begin(), next_.end(), outputs_.begin());
    });
    return outputs_;
  }

  void RunInto(std::span<const TensorView> inputs, std::span<const MutableTensorView> outputs,
               const RunOptions& options) {
    Use(inputs, options, [&] { context_.Run({outputs, options, random_.NextRun()}); });
  }

 private:
  void Use(std::span<const TensorView> inputs, const RunOptions& options, FunctionRef<void()> run) {
    const KeepErrno keep;
    // Pairs with the release below.
    Require(!is_running_.exchange(true, std::memory_order_acquire),
            "the session is running already: give each thread its own, or use the model's Run");
    const absl::Cleanup finish = [&] { is_running_.store(false, std::memory_order_release); };
    replica_.Add(Counter::kRunning, 1);
    replica_.Count([&] {
      replica_.Prepare(context_, inputs, options);
      run();
    });
  }

  // In the spare half of the memory, or else in `larger`.
  std::span<const MutableTensorView> Allocate(std::span<const TensorInfo> infos, Buffer& larger) {
    const auto room = [](const TensorInfo& t) {
      return Aligned(t.shape.size() * WidthOf(t.dtype));
    };
    int64_t bytes = 0;
    for (const TensorInfo& info : infos) bytes += room(info);
    if (2 * bytes > memory_.size()) larger = Buffer(2 * bytes);
    std::byte* place = larger.size() > 0 ? larger.data() : memory_.data() + spare_offset_;
    for (size_t i = 0; i < infos.size(); place += room(infos[i++])) {
      next_[i] = {model_->outputs()[i].name, place, infos[i].shape, infos[i].dtype};
    }
    return next_;
  }

  const std::shared_ptr<ModelState> model_;
  std::vector<MutableTensorView> next_;
  std::vector<TensorView> outputs_;
  Buffer memory_;
  int64_t spare_offset_ = 0;  // Of the half that `outputs_` are not in.
  Replica& replica_;          // After all that can fail, since the destructor gives it back.
  ExecutionContext context_;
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
