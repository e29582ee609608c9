#include "cli/inputs/requests.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/elements.h"
#include "base/text.h"

namespace opreg::cli {
namespace {

// In the shape and dtype of `variable`.
std::string MakeElements(const Source& source, const Value& variable, ImageOptions options) {
  const int64_t count = variable.shape.size();
  std::string bytes(variable.bytes(), '\0');
  if (source.array) {
    const Value& array = *source.array;
    Require(array.shape.size() == count, "the array has shape ", array.shape,
            ", which cannot be read as ", variable.shape);
    ConvertElements(array.constant->bytes.data(), array.dtype, bytes.data(), variable.dtype, count);
  } else if (source.image) {
    options.raw = options.raw || !IsFloat(variable.dtype);
    ConvertElements(source.image->ToTensor(variable.shape, options).data(), DType::kFloat32,
                    bytes.data(), variable.dtype, count);
  }
  return bytes;
}

// Without the standard distributions, whose numbers differ from one library to the next.
double DrawElement(const Feed::Slot& slot, std::mt19937& random) {
  const auto below = [&](int64_t limit) { return static_cast<double>(random() % limit); };
  const int64_t limit = slot.use.limit > 0 ? slot.use.limit : 1;
  if (slot.use.kind == InputUse::kIds) return below(limit);
  if (slot.use.kind == InputUse::kLengths) return limit - below((limit + 1) / 2);
  if (slot.use.kind == InputUse::kMask) return 1;
  const DType dtype = slot.value.dtype;
  if (dtype == DType::kBool) return below(2);
  if (!IsFloat(dtype)) return below(dtype == DType::kUint8 ? 256 : 128);
  return (static_cast<double>(random() >> 9) + 0.5) * 0x1p-22 - 1;
}

std::string DrawElements(const Feed::Slot& slot, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<double> numbers(slot.value.shape.size());
  for (double& x : numbers) x = DrawElement(slot, random);
  std::string bytes(slot.value.bytes(), '\0');
  ConvertElements(numbers.data(), DType::kFloat64, bytes.data(), slot.value.dtype,
                  std::ssize(numbers));
  return bytes;
}

bool HaveSameShapes(const Request& a, const Request& b) {
  const auto shape = [](const Input& input) { return input.value.shape; };
  return std::ranges::equal(a.inputs, b.inputs, {}, shape, shape);
}

}  // namespace

std::vector<TensorView> ViewsOf(const std::vector<Input>& inputs) {
  std::vector<TensorView> views(inputs.size());
  std::ranges::transform(inputs, views.begin(), &Input::view);
  return views;
}

RequestReader::RequestReader(const Feed& feed)
    : feed_(feed), failures_(feed.failures), next_(std::ssize(feed.failures)) {}

Request RequestReader::Convert(ByName<Source> sources, int64_t sample) const {
  Request request{{}, {{sample, {}, {}}}};
  for (const Feed::Slot& slot : feed_.slots) {
    Input& input = request.inputs.emplace_back(Input{slot.value, ""});
    if (slot.filling == Feed::kZeros) input.elements.resize(slot.value.bytes());
    if (slot.filling == Feed::kRandom) {
      const uint32_t stream = 7'919 * (request.inputs.size() - 1) + 1'000'003 * sample;
      input.elements = DrawElements(slot, feed_.seed + stream);
      input.is_random = true;
    }
    if (slot.filling != Feed::kFiles) continue;

    Shape& shape = input.value.shape;
    Require(sources.contains(slot.value.name), "input ", Quoted(slot.value.name), " has no value");
    Source& source = sources[slot.value.name];
    if (feed_.batch) shape[0] = 1;
    if (source.array && !slot.keeps_shape) shape = source.array->shape;
    Require(!feed_.batch || (shape.rank() > 0 && shape[0] == 1),
            "--batch joins arrays whose first extent is 1, but this one has shape ", shape);
    input.file = source.file;
    input.elements = WithContext([&] { return "input " + Quoted(slot.value.name); },
                                 [&] { return MakeElements(source, input.value, feed_.image); });
    if (!request.items[0].picture) request.items[0] = {sample, std::move(source.image), shape};
  }
  return request;
}

std::optional<Request> RequestReader::NextSample() {
  if (waiting_) return std::exchange(waiting_, std::nullopt);
  const SampleList& samples = feed_.samples;
  while (next_ < (samples.size() > 0 ? samples.size() : feed_.draws)) {
    const int64_t sample = next_++;
    const bool is_read = samples.size() == 0 || sample == std::ssize(feed_.failures);
    try {
      return Convert(is_read ? feed_.first : AssignToInputs(samples.Read(sample), feed_.positions),
                     sample);
    } catch (const Error& error) {
      if (!samples.is_series()) throw;
      failures_.push_back({samples.file(sample), error.what()});
    }
  }
  return std::nullopt;
}

std::optional<Request> RequestReader::Next() {
  std::optional<Request> first = NextSample();
  if (!first || !feed_.batch || feed_.samples.size() == 0) return first;
  std::vector<Request> parts;
  parts.push_back(std::move(*first));
  while (std::ssize(parts) < *feed_.batch) {
    waiting_ = NextSample();
    if (!waiting_ || !HaveSameShapes(*waiting_, parts[0])) break;
    parts.push_back(*std::exchange(waiting_, std::nullopt));
  }

  // A short batch is filled up, since a model may accept no other size.
  Request batch{parts[0].inputs, {}};
  for (size_t i = 0; i < batch.inputs.size(); ++i) {
    if (feed_.slots[i].filling != Feed::kFiles) continue;
    batch.inputs[i].value.shape[0] = *feed_.batch;
    for (int64_t item = 1; item < *feed_.batch; ++item) {
      batch.inputs[i].elements += parts[std::min(item, std::ssize(parts) - 1)].inputs[i].elements;
    }
  }
  for (Request& part : parts) batch.items.push_back(std::move(part.items[0]));
  return batch;
}

}  // namespace opreg::cli
