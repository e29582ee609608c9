// A symbol as its file spells it. To give MXNet other outputs, only the list of heads is changed,
// so that nothing of opreg's reading of the file gets in between.
#ifndef OPREG_CLI_COMPARE_SYMBOL_FILE_H_
#define OPREG_CLI_COMPARE_SYMBOL_FILE_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/signature.h"

namespace opreg::cli {

// Thread-compatible.
class SymbolFile {
 public:
  // An output of a node.
  struct Entry {
    bool operator==(const Entry&) const = default;
    bool operator<(const Entry& other) const {
      return node != other.node ? node < other.node : output < other.output;
    }

    int64_t node;
    int64_t output = 0;
  };
  struct Layer {
    bool is_variable() const { return op == "null"; }

    std::string name;
    std::string op;
    std::vector<Entry> inputs = {};
    int64_t fused_ops = 0;   // In its subgraph.
    bool has_range = false;  // Output 0 is quantised, and the next two are its least and most.
  };

  explicit SymbolFile(const std::string& path);  // Of a model that loads. Throws Error.

  const std::vector<Layer>& nodes() const { return nodes_; }
  const std::vector<Entry>& heads() const { return heads_; }
  std::optional<int64_t> FindOperator(const std::string& name) const;  // If only one has the name.
  bool is_quantized() const;

  std::vector<bool> MarkAncestors(const std::vector<Entry>& entries) const;  // And their own nodes.
  std::string WithHeads(const std::vector<Entry>& heads) const;

  // For each node of this model that computes the same value as one of `other`, that one.
  std::map<int64_t, int64_t> MatchNodes(const SymbolFile& other) const;

 private:
  std::map<int64_t, int64_t> MatchQuantizedNodes(const SymbolFile& plain) const;

  std::string text_;
  std::vector<Layer> nodes_;
  std::vector<Entry> heads_;
  ByName<std::vector<int64_t>> operators_;
};

}  // namespace opreg::cli

#endif  // OPREG_CLI_COMPARE_SYMBOL_FILE_H_
