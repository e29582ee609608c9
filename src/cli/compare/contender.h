// One side of a comparison.
#ifndef OPREG_CLI_COMPARE_CONTENDER_H_
#define OPREG_CLI_COMPARE_CONTENDER_H_

#include <vector>

#include "cli/compare/predict_process.h"
#include "cli/compare/symbol_file.h"
#include "cli/inputs/workload.h"

namespace opreg::cli {

// A model and the library that runs it. Thread-compatible.
class Contender {
 public:
  using Entries = std::vector<SymbolFile::Entry>;

  // `engine` needs no model yet. `outputs` are those that the workload was loaded with.
  Contender(Engine engine, const Workload& workload, const Names& outputs);

  Engine& engine() { return engine_; }
  const SymbolFile& symbol() const { return symbol_; }
  const Entries& heads() const { return heads_; }  // The outputs that are compared.

  Engine EngineFor(const Entries& heads) const;
  // Those that `heads` need, from a request that may be another model's.
  std::vector<Input> InputsFor(const Entries& heads, const std::vector<Input>& inputs) const;

  // Computes them in a new process. Throws Error.
  std::vector<Value> RunOnce(const Entries& heads, const std::vector<Input>& inputs) const;

 private:
  // MXNet wants the shape even of a label that it never reads. Where that does not follow from the
  // model, it is that of the first input's leading axes.
  struct Label {
    Value value;
    int rank;
  };

  Engine engine_;
  SymbolFile symbol_;
  Entries heads_;
  std::vector<Feed::Slot> slots_;
  std::vector<Label> labels_;
};

}  // namespace opreg::cli

#endif  // OPREG_CLI_COMPARE_CONTENDER_H_
