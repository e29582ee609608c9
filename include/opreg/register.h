// Registration from static initialisers, as in nnvm:
//
//   OPREG_REGISTER_OP(add).describe("Adds two tensors.").set_num_inputs(2).include("cheap");
//   OPREG_REGISTER_OP_GROUP(cheap).set_attr(kCost, 1);
//   OPREG_REGISTER(tx) { opreg::OpDef(tx, "twice", "Doubles each element.").same_shape(); }
//
// Each statement is one commit to the global registry, and a conflict ends the program, as any
// exception from a static initialiser does. In a plug-in that is being loaded, the statements join
// its transaction instead, and a conflict fails the load.
//
// A linker drops an object file of a static library if nothing refers to it, and its registrations
// with it. Such a library should offer a function that calls Registry::Once.
#ifndef OPREG_REGISTER_H_
#define OPREG_REGISTER_H_

#include <utility>

#include "opreg/registry.h"

namespace opreg::internal {

OPREG_API void CommitStatic(Transaction transaction);

// Commits what it is initialised with, which is the end of a chain of calls.
struct Registered {
  template <typename Builder>
  Registered(const Builder& builder) {
    auto&& transaction = builder.transaction();  // Its own, or a new one.
    CommitStatic(std::move(transaction));
  }
  Registered(void (*fill)(Transaction&)) {
    Transaction transaction;
    fill(transaction);
    CommitStatic(std::move(transaction));
  }
};

}  // namespace opreg::internal

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names to declare.
#define OPREG_INTERNAL_PASTE(a, b) a##b
#define OPREG_INTERNAL_NAME(stem, number) OPREG_INTERNAL_PASTE(stem, number)
#define OPREG_INTERNAL_REGISTERED                                                  \
  [[maybe_unused]] static const ::opreg::internal::Registered OPREG_INTERNAL_NAME( \
      opreg_registered_, __COUNTER__)
#define OPREG_INTERNAL_BLOCK(function, tx)     \
  static void function(::opreg::Transaction&); \
  OPREG_INTERNAL_REGISTERED = &function;       \
  static void function(::opreg::Transaction& tx)

// Followed by calls of OpBuilder.
#define OPREG_REGISTER_OP(name) OPREG_INTERNAL_REGISTERED = ::opreg::Transaction().op(#name)
// Followed by calls of GroupBuilder.
#define OPREG_REGISTER_OP_GROUP(name) \
  OPREG_INTERNAL_REGISTERED = ::opreg::Transaction().group(#name)
// Followed by a function body, which fills the Transaction `tx`.
#define OPREG_REGISTER(tx) OPREG_INTERNAL_BLOCK(OPREG_INTERNAL_NAME(OpregFill, __COUNTER__), tx)
// NOLINTEND(bugprone-macro-parentheses)

#endif  // OPREG_REGISTER_H_
