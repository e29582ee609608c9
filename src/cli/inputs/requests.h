// The inputs of one request after another, from files or made up.
#ifndef OPREG_CLI_INPUTS_REQUESTS_H_
#define OPREG_CLI_INPUTS_REQUESTS_H_

#include <optional>
#include <string>
#include <vector>

#include "cli/inputs/input_uses.h"
#include "cli/inputs/sample_files.h"

namespace opreg::cli {

struct Input {
  TensorView view() const { return {value.name, elements.data(), value.shape, value.dtype}; }

  Value value;
  std::string file;  // Empty for zeros or random numbers.
  bool is_random = false;
  std::string elements = {};
};

std::vector<TensorView> ViewsOf(const std::vector<Input>& inputs);

struct Request {
  struct Item {
    int64_t sample;
    std::optional<Image> picture;  // The first, if it has any,
    Shape picture_shape;           // and the shape of the input that it became.
  };

  std::vector<Input> inputs;
  std::vector<Item> items;  // The last of them fills the rest of the batch.
};

struct FailedSample {
  std::string file;
  std::string error;
};

// How each input of a model gets its elements.
struct Feed {
  enum Filling { kFiles, kRandom, kZeros };
  struct Slot {
    Value value;  // With the shape of the first request.
    Filling filling;
    bool keeps_shape;  // Or else an array brings its own.
    InputUse use;
  };

  std::vector<Slot> slots;
  SampleList samples;
  Names positions;  // As AssignToInputs takes them.
  ImageOptions image;
  std::optional<int64_t> batch;
  uint32_t seed = 1;
  int64_t draws = 1;  // The requests to make up, if there are no samples.
  // The first sample that fits has been read already, and may have come from a pipe.
  std::vector<FailedSample> failures;
  ByName<Source> first;
};

// Thread-compatible.
class RequestReader {
 public:
  explicit RequestReader(const Feed& feed);  // It must outlive this.

  // In a series, a sample that cannot be used joins the failures. Otherwise this throws Error.
  std::optional<Request> Next();
  std::vector<FailedSample>& failures() { return failures_; }

 private:
  std::optional<Request> NextSample();
  Request Convert(ByName<Source> sources, int64_t sample) const;

  const Feed& feed_;
  std::vector<FailedSample> failures_;
  int64_t next_;
  std::optional<Request> waiting_;  // Its shapes did not fit the batch before.
};

}  // namespace opreg::cli

#endif  // OPREG_CLI_INPUTS_REQUESTS_H_
