// The messages of the Open Inference Protocol (KServe v2), with its binary tensor extension. The
// functions throw opreg::Error for what they cannot accept.
#ifndef OPREG_EXAMPLES_SERVER_PROTOCOL_H_
#define OPREG_EXAMPLES_SERVER_PROTOCOL_H_

#include <opreg/model.h>

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace server {

// One loaded version of a model. Thread-safe as long as it is const.
struct Served {
  std::string name;
  std::string version;
  opreg::Model model;
};

struct InferRequest {
  struct Output {
    size_t index = 0;  // Among the model's.
    bool is_binary = false;
  };
  std::optional<std::string> id;
  std::vector<opreg::Tensor> inputs;
  std::vector<Output> outputs;
  std::chrono::microseconds timeout = std::chrono::microseconds::max();
};

// JSON, and then the bytes of any binary tensors.
struct Message {
  std::string text;
  std::optional<size_t> json_size = {};  // Only if there are such tensors.
};

InferRequest DecodeRequest(const opreg::Model& model, const Message& message);
Message EncodeResponse(const Served& served, const InferRequest& request,
                       const std::vector<opreg::Tensor>& outputs);

// Reads "inputs", written as in a model's metadata.
std::vector<opreg::TensorInfo> DecodeInputList(std::string_view text);
// Refuses a request to load that brings its own files or configuration.
void CheckLoadRequest(std::string_view text);

std::string EncodeServerMetadata();
std::string EncodeModelMetadata(const Served& served);
// From names to versions, which are empty for models that are not loaded.
std::string EncodeIndex(const std::map<std::string, std::string>& versions);
std::string EncodeError(std::string_view message);

}  // namespace server

#endif  // OPREG_EXAMPLES_SERVER_PROTOCOL_H_
