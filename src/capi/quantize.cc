// OpregQuantize: a thin layer over QuantizeModel.
#include "opreg/quantize.h"

#include <memory>

#include "base/c_boundary.h"
#include "capi/tensors.h"
#include "opreg/model.h"

using namespace opreg;
using namespace opreg::capi;

namespace {

struct OwnedQuantizeReport : OpregQuantizeReport {
  explicit OwnedQuantizeReport(QuantizeReport given)
      : OpregQuantizeReport{}, report(std::move(given)) {
    for (const auto& [name, reason] : report.float_layers) {
      layers.push_back({name.c_str(), reason.c_str()});
    }
    symbol_file = report.symbol_file.c_str();
    parameter_file = report.parameter_file.c_str();
    samples = report.samples;
    held_out = report.held_out;
    int8_layers = report.int8_layers;
    float_layers = layers.data();
    num_float_layers = layers.size();
    has_dynamic_ranges = report.has_dynamic_ranges ? 1 : 0;
    before = {report.before.file_bytes, report.before.weight_bytes, report.before.seconds};
    after = {report.after.file_bytes, report.after.weight_bytes, report.after.seconds};
    error = report.error;
    agreement = report.agreement.value_or(-1);
  }

  const QuantizeReport report;
  std::vector<OpregFloatLayer> layers;
};

QuantizeOptions ReadQuantizeOptions(const OpregQuantizeOptions* given) {
  QuantizeOptions options;
  if (given == nullptr) return options;
  CheckStructSize(*given);
  if (given->tolerance != 0) options.tolerance = given->tolerance;
  if (given->parameters != nullptr) options.parameters = given->parameters;
  options.outputs = ReadNames(given->outputs, given->num_outputs, "outputs");
  options.keep_float = ReadNames(given->keep_float, given->num_keep_float, "keep_float");
  if (given->progress == nullptr) return options;
  options.progress = [given](std::string_view stage, int64_t done, int64_t total) {
    if (given->progress(given->context, std::string(stage).c_str(), done, total) != 0) {
      throw Cancelled("quantising was cancelled");
    }
  };
  return options;
}

}  // namespace

OpregStatus OpregQuantize(const char* model, const OpregSample* samples, size_t num_samples,
                          const char* prefix, const OpregQuantizeOptions* options,
                          OpregQuantizeReport** report) {
  return StatusOf([&] {
    *NotNull(report, "report") = nullptr;
    std::vector<Sample> views;
    for (const OpregSample& sample : ListAt(samples, num_samples, "samples")) {
      Sample& inputs = views.emplace_back();
      for (const OpregTensor& tensor : ListAt(sample.inputs, sample.num_inputs, "inputs")) {
        inputs.emplace_back(ReadView(tensor));
      }
    }
    *report = new OwnedQuantizeReport(QuantizeModel(
        NotNull(model, "model"), views, NotNull(prefix, "prefix"), ReadQuantizeOptions(options)));
  });
}

void OpregQuantizeReportFree(OpregQuantizeReport* report) {
  delete static_cast<OwnedQuantizeReport*>(report);
}
