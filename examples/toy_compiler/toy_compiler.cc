// The registry alone, as the operator table of a compiler from postfix expressions to the code of
// a stack machine. The compiler names no operator, so operators and targets can be added anywhere.
//
//   $ toy_compiler "x 2 3 + * neg"
//   generic: push x; push 5; imul; neg
//   fast: push x; push 5; fastmul; neg
#include <opreg/register.h>

#include <cctype>
#include <charconv>
#include <iostream>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace {

using Numbers = std::vector<double>;
constexpr opreg::AttrKey<double (*)(const Numbers&)> kFold{"fold"};
constexpr opreg::AttrKey<std::string> kMnemonic{"mnemonic"};

OPREG_REGISTER_OP(add)
    .add_alias("+")
    .set_num_inputs(2)
    .set_attr(kMnemonic, "add")
    .set_attr(kFold, [](const Numbers& x) { return x[0] + x[1]; });
OPREG_REGISTER_OP(multiply)
    .add_alias("*")
    .set_num_inputs(2)
    .set_attr(kMnemonic, "imul")
    .set_attr(kFold, [](const Numbers& x) { return x[0] * x[1]; });
OPREG_REGISTER_OP(neg).set_attr(kMnemonic, "neg");  // It has no rule for folding.

struct Operand {
  std::string code;
  std::optional<double> constant = std::nullopt;
};

double ParseNumber(const std::string& word) {
  double value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  opreg::Require(error == std::errc() && *end == '\0', "expected a number, found '", word, "'");
  return value;
}

Operand Constant(double value) { return {opreg::Str("push ", value), value}; }

Operand Apply(const opreg::Snapshot& table, const opreg::Op* op, std::vector<Operand>& stack) {
  const size_t arity = table.NumInputs(op);
  opreg::Require(stack.size() >= arity, op->name, " needs ", arity, " operands");
  std::string code;
  Numbers constants;
  for (size_t i = stack.size() - arity; i < stack.size(); ++i) {
    code += stack[i].code + "; ";
    if (stack[i].constant) constants.push_back(*stack[i].constant);
  }
  stack.resize(stack.size() - arity);
  const auto* fold = table.Find(op, kFold);
  if (fold != nullptr && constants.size() == arity) return Constant((*fold)(constants));
  return {code + table.Get(op, kMnemonic)};
}

// One snapshot serves the whole compilation, whatever other threads register meanwhile.
std::string Compile(const opreg::Snapshot& table, const std::string& source) {
  std::vector<Operand> stack;
  std::istringstream words(source);
  for (std::string word; words >> word;) {
    if (std::isdigit(static_cast<unsigned char>(word[0])) != 0) {
      stack.push_back(Constant(ParseNumber(word)));
    } else if (word == "x") {
      stack.push_back({"push x"});
    } else {
      stack.push_back(Apply(table, table.GetOp(word), stack));
    }
  }
  opreg::Require(stack.size() == 1, "the expression leaves ", stack.size(), " values, not one");
  return stack[0].code;
}

}  // namespace

int main(int argc, char** argv) try {
  opreg::Require(argc == 2, "usage: toy_compiler EXPRESSION");
  opreg::Registry& registry = opreg::Registry::Global();
  const opreg::Snapshot generic = registry.snapshot();
  registry.Once("fast target", [](opreg::Transaction& tx) {
    tx.op("*").set_attr(kMnemonic, "fastmul", opreg::kDefaultLevel + 1);
  });
  const opreg::Snapshot fast = registry.snapshot();

  std::cout << "generic: " + Compile(generic, argv[1]) + "\n";
  std::cout << "fast: " + Compile(fast, argv[1]) + "\n";
  for (const opreg::Provenance& source : fast.Explain(fast.GetOp("*"), kMnemonic.name)) {
    std::cout << opreg::Str("'*' has a mnemonic of level ", source.level, " from ", source, "\n");
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
