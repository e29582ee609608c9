// Registers a pass from a static initialiser, with nnvm's names. See opreg/register.h.
//
//   OPREG_REGISTER_PASS(CountNodes).set_body(CountNodes).provide_graph_attr("node_count");
#ifndef OPREG_REGISTER_PASS_H_
#define OPREG_REGISTER_PASS_H_

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "opreg/pass.h"
#include "opreg/register.h"

namespace opreg {

// Fills in the members of one Pass. Thread-compatible.
class PassBuilder {
 public:
  explicit PassBuilder(std::string_view name, SourceLocation where = SourceLocation::Here())
      : name_(name), where_(where) {}

  PassBuilder& describe(std::string description) {
    pass_.description = std::move(description);
    return *this;
  }
  PassBuilder& set_body(std::function<void(Graph&, const PassContext&)> body) {
    pass_.body = std::move(body);
    return *this;
  }
  PassBuilder& set_change_graph(bool changes) {
    pass_.changes_graph = changes;
    return *this;
  }
  PassBuilder& provide_graph_attr(std::string key) {
    pass_.provides.push_back(std::move(key));
    return *this;
  }
  PassBuilder& depend_graph_attr(std::string key) {
    pass_.needs.push_back(std::move(key));
    return *this;
  }
  PassBuilder& depend_op_attr(std::string key) {
    pass_.needs_op_attrs.push_back(std::move(key));
    return *this;
  }
  PassBuilder& set_plan_order(int order, bool is_optimization = false) {
    pass_.plan_order = order;
    pass_.is_optimization = is_optimization;
    return *this;
  }

  // A transaction that defines the pass.
  Transaction transaction() const {
    Transaction result;
    result.define(kPasses, name_, pass_, kDefaultLevel, where_);
    return result;
  }

 private:
  std::string name_;
  SourceLocation where_;
  Pass pass_;
};

}  // namespace opreg

#define OPREG_REGISTER_PASS(name) OPREG_INTERNAL_REGISTERED = ::opreg::PassBuilder(#name)

#endif  // OPREG_REGISTER_PASS_H_
