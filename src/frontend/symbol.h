#ifndef OPREG_FRONTEND_SYMBOL_H_
#define OPREG_FRONTEND_SYMBOL_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/symbol.h"
#include "frontend/locks.h"
#include "opreg/function_ref.h"
#include "opreg/op_attrs.h"

namespace opreg::frontend {

class SymbolNode;

// One output of a node.
struct Entry {
  bool operator==(const Entry&) const = default;

  std::shared_ptr<SymbolNode> node;
  uint32_t index = 0;
};

// A variable, or an operator with its inputs. Any number of symbols share it, and all of them see
// a change of its attributes. Thread-safe.
class SymbolNode {
 public:
  struct Facts {
    bool is_variable() const { return spelling.op == "null"; }

    std::string name;
    Spelling spelling;
    // Null for a variable, and for an operator that still waits for its subgraphs.
    std::shared_ptr<const NodeAttrs> parsed = nullptr;
    uint32_t num_outputs = 1;
    uint32_t num_visible_outputs = 1;
  };

  static std::shared_ptr<SymbolNode> Make(Facts facts, std::vector<Entry> inputs = {});

  const std::vector<Entry>& inputs() const { return inputs_; }
  std::shared_ptr<const Facts> facts() const { return facts_.Load(); }

  // The key "name" renames it. Throws Error if its operator refuses the attribute.
  void SetAttr(std::string_view key, std::string_view value);

 private:
  SymbolNode(Facts facts, std::vector<Entry> inputs);
  static void Delete(SymbolNode* node) noexcept;

  const std::vector<Entry> inputs_;
  SharedCell<const Facts> facts_;
  ForkSafeMutex changing_;  // So that of two changes at once, neither is lost.
  SymbolNode* next_to_delete_ = nullptr;
};

// MXNet's symbol: some outputs, and all that they depend on. Copies share the nodes. Nothing
// recurses over those. Failures throw Error. Thread-compatible.
struct Symbol {
  static Symbol Variable(std::string name);
  // An operator that is yet to be composed with its inputs.
  static Symbol Atomic(const Op* op, AttrDict dict);
  static Symbol Of(const std::shared_ptr<SymbolNode>& node);  // Its visible outputs.

  // Gives an atomic symbol its inputs, and new variables for those that are left out. In any other,
  // the arguments replace variables. They go by `keys`, or without those by position.
  Symbol Compose(std::string_view name, std::span<const Symbol> arguments,
                 std::span<const std::string> keys, bool numpy_shapes) const;

  // Each node after its inputs, depth first and from left to right.
  std::vector<std::shared_ptr<SymbolNode>> ListNodes() const;
  Names ListOutputs() const;
  SymbolNode* FindOnlyNode() const;  // Null if it is a group of several.
  SymbolNode& GetOnlyNode() const;

  Symbol DeepCopy() const;
  Symbol Internals() const;
  Symbol Children() const;
  Symbol WithoutAmpCasts() const;

  // Cuts the body of a loop or a branch from what feeds it. New variables take the place of those
  // values, which are added to `cut`.
  Symbol CutSubgraph(std::vector<Entry>& cut) const;

  std::vector<Entry> outputs;
};

// As nnvm spells it: the variable's name, or "NODE_SUFFIX".
std::string NameOf(const Entry& entry);

}  // namespace opreg::frontend

#endif  // OPREG_FRONTEND_SYMBOL_H_
