#include "capi/mxnet/boundary.h"

#include <algorithm>
#include <utility>

#include "base/float_mode.h"
#include "base/per_thread.h"
#include "base/text.h"
#include "capi/mxnet/host.h"

namespace opreg::capi {
namespace {

constinit PerThread<std::vector<std::shared_ptr<void>>> last_reply;

// Python raises the exception that a message begins with. For what these operators refuse, programs
// expect NumPy's.
constexpr std::string_view kExceptions[][2] = {
    {"(gather_nd)", "IndexError"},        {"(_npi_bernoulli)", "ValueError"},
    {"(_npi_exponential)", "ValueError"}, {"(_npi_gamma)", "ValueError"},
    {"(_npi_normal)", "ValueError"},      {"(_npi_pareto)", "ValueError"},
    {"(_npi_powerd)", "ValueError"},      {"(_npi_rayleigh)", "ValueError"},
    {"(_npi_weibull)", "ValueError"},     {"(_npx_constraint_check)", "ValueError"}};

void NameException(Error& error) {
  const std::string message = error.what();
  for (const auto& [op, exception] : kExceptions) {
    if (message.find(op) != std::string::npos) return Reword(error, Str(exception, ": ", message));
  }
}

}  // namespace

int CallFromMxnet(FunctionRef<void()> body) {
  const int status = CallFromC([&] {
    const ScopedFloatMode mode;
    try {
      body();
    } catch (Error& error) {
      NameException(error);
      throw;
    }
  });
  // A deleter may make calls of its own, which must replace neither the reply nor the error.
  if (status == 0 && HasDueHostObjects()) {
    CallFromC([] {
      auto reply = std::exchange(*last_reply, {});
      ReleaseHostObjects();
      *last_reply = std::move(reply);
    });
  }
  return status;
}

void ArrayObject::Fill(NDArray array) {
  std::ranges::copy(array.shape(), extents.begin());
  value = std::move(array);
}

void* NewHandle(NDArray array) {
  return MakeHandle(std::make_unique<ArrayObject>(std::move(array)));
}

NDArray ReadArray(void* handle) { return Locked<ArrayObject>(handle)->value; }

std::vector<NDArray> ReadArrays(void** handles, int64_t count, const char* name) {
  const std::span listed = ListAt(handles, count, name);
  std::vector<NDArray> arrays;
  arrays.reserve(listed.size());
  for (void* handle : listed) arrays.push_back(ReadArray(handle));
  return arrays;
}

const Op* ReadOp(void* creator) { return static_cast<const Op*>(NotNull(creator, "creator")); }

AttrDict ReadDict(const char* const* keys, const char* const* values, int64_t count) {
  const std::span texts = ListAt(values, count, "vals");
  AttrDict dict;
  for (size_t i = 0; i < texts.size(); ++i) {
    dict[NotNull(NotNull(keys, "keys")[i], "keys[i]")] = NotNull(texts[i], "vals[i]");
  }
  return dict;
}

Reply::Reply() : kept_(*last_reply) { kept_.clear(); }

const char** Reply::Texts(Names texts) {
  std::vector<const char*> addresses(texts.size());
  const std::string* kept = List(std::move(texts));
  for (size_t i = 0; i < addresses.size(); ++i) addresses[i] = kept[i].c_str();
  return List(std::move(addresses));
}

void** Reply::Arrays(std::span<const NDArray> arrays) {
  void** handles = List(std::vector<void*>(arrays.size()));
  for (size_t i = 0; i < arrays.size(); ++i) handles[i] = NewHandle(arrays[i]);
  return handles;
}

std::vector<NDArray> OutputArguments::Read() const {
  NotNull(count, "num_outputs");
  if (*NotNull(handles, "outputs") == nullptr) return {};
  Require(*count > 0, "there is a list of outputs, but num_outputs is ", *count);
  return ReadArrays(*handles, *count, "outputs");
}

void OutputArguments::Write(std::span<const NDArray> results) const {
  for (size_t i = 0; *handles != nullptr && i < results.size(); ++i) {
    const Locked<ArrayObject> given((*handles)[i]);
    if (given->value.is_none()) given->Fill(results[i]);
  }
  Reply reply;
  if (storage_types != nullptr) *storage_types = reply.List(std::vector<int>(results.size()));
  if (*handles == nullptr) *handles = reply.Arrays(results);
  *count = static_cast<int>(results.size());
}

}  // namespace opreg::capi
