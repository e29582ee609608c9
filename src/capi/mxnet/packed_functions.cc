// MXNetFunc*, through which Python calls two of NumPy's operators. Its tuples become the text of
// attributes.
#include <algorithm>

#include "base/text.h"
#include "capi/mxnet/boundary.h"
#include "frontend/imperative.h"
#include "frontend/operators.h"

namespace opreg::capi {
namespace {

enum PackedType { kInteger = 0, kNothing = 4, kObject = 8, kText = 11, kArray = 14 };

union PackedValue {
  int64_t integer;
  void* handle;
  const char* text;
};

// An integer or a tuple.
struct Literal {
  std::string text;
  Names items = {};
};

struct LiteralObject final : Shared<Literal> {
  static constexpr const char* kNoun = "an object";
  using Shared::Shared;
};

struct PackedArguments {
  const PackedValue& at(size_t index, PackedType type) const {
    Require(type_of(index) == type, "argument ", index, " has type code ", type_of(index), ", but ",
            int{type}, " is expected");
    return values[index];
  }
  int type_of(size_t index) const {
    Require(index < values.size(), "argument ", index, " is missing");
    return types[index];
  }
  Literal literal(size_t index) const {
    if (type_of(index) == kInteger) return {Str(values[index].integer)};
    return Read<LiteralObject>(at(index, kObject).handle);
  }

  std::span<const PackedValue> values;
  std::span<const int> types;
};

void* InvokePacked(const char* op, const AttrDict& dict, const std::vector<NDArray>& inputs) {
  return NewHandle(
      Invoke(frontend::RegisterFrontEnd().GetOp(op), dict, inputs, {}, CurrentMode())[0]);
}

void* MakeInteger(const PackedArguments& arguments) {
  return NewHandle<LiteralObject>({Str(arguments.at(0, kInteger).integer)});
}

void* MakeTuple(const PackedArguments& arguments) {
  Names items;
  for (size_t i = 0; i < arguments.values.size(); ++i) items.push_back(arguments.literal(i).text);
  return NewHandle<LiteralObject>({Str("(", Join(items), ")"), items});
}

void* PackedZeros(const PackedArguments& arguments) {
  AttrDict dict = {{"shape", arguments.literal(0).text}};
  for (const auto& [index, key] : {std::pair(1, "dtype"), std::pair(2, "ctx")}) {
    if (arguments.type_of(index) != kNothing)
      dict[key] = NotNull(arguments.at(index, kText).text, key);
  }
  return InvokePacked("_npi_zeros", dict, {});
}

void* PackedTensordot(const PackedArguments& arguments) {
  const std::vector<NDArray> inputs = {ReadArray(arguments.at(0, kArray).handle),
                                       ReadArray(arguments.at(1, kArray).handle)};
  const Literal axes = arguments.literal(2);
  if (arguments.type_of(2) == kInteger) {
    return InvokePacked("_npi_tensordot_int_axes", {{"axes", axes.text}}, inputs);
  }
  Require(axes.items.size() == 2, "axes must be a number or a pair, but is ", axes.text);
  return InvokePacked("_npi_tensordot",
                      {{"a_axes_summed", axes.items[0]}, {"b_axes_summed", axes.items[1]}}, inputs);
}

struct PackedFunction {
  const char* name;
  void* (*call)(const PackedArguments&);
  PackedType result;
};
constexpr PackedFunction kPackedFunctions[] = {{"_ADT", MakeTuple, kObject},
                                               {"_Integer", MakeInteger, kObject},
                                               {"_npi.tensordot", PackedTensordot, kArray},
                                               {"_npi.zeros", PackedZeros, kArray}};

}  // namespace
}  // namespace opreg::capi

using namespace opreg;
using namespace opreg::capi;

int MXNetFuncListGlobalNames(int* out_size, const char*** out_array) {
  return CallFromMxnet([&] {
    Names names;
    for (const PackedFunction& function : kPackedFunctions) names.emplace_back(function.name);
    *NotNull(out_size, "out_size") = static_cast<int>(names.size());
    *NotNull(out_array, "out_array") = Reply().Texts(std::move(names));
  });
}

int MXNetFuncGetGlobal(const char* name, void** out) {
  return CallFromMxnet([&] {
    const auto* found = std::ranges::find(kPackedFunctions, std::string_view(NotNull(name, "name")),
                                          &PackedFunction::name);
    *NotNull(out, "out") =
        found != std::end(kPackedFunctions) ? const_cast<PackedFunction*>(found) : nullptr;
  });
}

int MXNetFuncCall(void* func, void* values, int* type_codes, int num_args, void* ret_val,
                  int* ret_type_code) {
  return CallFromMxnet([&] {
    const auto* function = std::ranges::find(kPackedFunctions, func,
                                             [](const PackedFunction& listed) { return &listed; });
    Require(function != std::end(kPackedFunctions), "the handle is not that of a function");
    auto* result = static_cast<PackedValue*>(NotNull(ret_val, "ret_val"));
    *NotNull(ret_type_code, "ret_type_code") = function->result;
    result->handle = function->call({ListAt(static_cast<PackedValue*>(values), num_args, "values"),
                                     ListAt(type_codes, num_args, "type_codes")});
  });
}

int MXNetFuncFree(void* /*func*/) { return 0; }

int MXNetObjectFree(void* object) {
  return CallFromMxnet([&] { FreeHandle<LiteralObject>(object); });
}
