// Code as it is written for nnvm, under the headers of include/opreg/compat.
#include <gmock/gmock.h>
#include <nnvm/node.h>
#include <nnvm/op.h>
#include <nnvm/op_attr_types.h>

#include <sstream>
#include <thread>

#include "opreg/inference.h"

namespace written_for_nnvm {
namespace {

using nnvm::NodeAttrs;
using nnvm::Op;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

struct StackParam {
  // As dmlc describes a parameter's fields.
  struct Field {
    std::string name, type, type_info_str, description;
  };
  static std::vector<Field> Fields() { return {{"num_args", "int", "int, required", "How many."}}; }

  int num_args = 0;
};

template <typename Param>
void ParamParser(NodeAttrs* attrs) {
  if (attrs->dict.count("num_args") == 0) throw std::runtime_error("num_args is missing");
  attrs->parsed = Param{std::stoi(attrs->dict.at("num_args"))};
  attrs->dict["parsed_for"] = attrs->op->name;
}

bool SameType(const NodeAttrs& /*attrs*/, std::vector<int>* in, std::vector<int>* out) {
  out->at(0) = in->at(0);
  return true;
}

NNVM_REGISTER_OP(nnvm_stack)
    .describe(R"code(Stacks arrays.)code" NNVM_ADD_FILELINE)
    .add_alias("nnvm_pile")
    .set_num_inputs([](const NodeAttrs& attrs) {
      return nnvm::get<StackParam>(attrs.parsed).num_args;
    })
    .set_num_outputs(2)
    .set_support_level(3)
    .set_attr_parser(ParamParser<StackParam>)
    .set_attr<nnvm::FListInputNames>("FListInputNames",
                                     [](const NodeAttrs& attrs) {
                                       return std::vector<std::string>{attrs.name + "_first"};
                                     })
    .set_attr<nnvm::FNumVisibleOutputs>("FNumVisibleOutputs", [](const NodeAttrs&) { return 1; })
    .set_attr<nnvm::FInferType>("FInferType", SameType)
    .set_attr<std::string>("key_var_num_args", "num_args")
    .include("nnvm_stateful")
    .add_argument("data", "NDArray-or-Symbol[]", "The arrays.")
    .add_arguments(StackParam::Fields());

NNVM_REGISTER_OP(nnvm_plain).NNVM_DESCRIBE("Does little.").set_num_inputs(nnvm::kVarg);
NNVM_REGISTER_OP(nnvm_plain).set_attr("nnvm_cost", 5).include("nnvm_stateful");

NNVM_REGISTER_OP_GROUP(nnvm_stateful)
    .set_attr<int>("nnvm_cost", 1)
    .set_attr<nnvm::FMutateInputs>("FMutateInputs",
                                   [](const NodeAttrs&) { return std::vector<uint32_t>{1}; });

OPREG_REGISTER_OP(nnvm_native)
    .set_attr_parser([](opreg::NodeAttrs* attrs) { attrs->parsed = attrs->dict.size(); })
    .set_num_outputs([](const opreg::NodeAttrs& attrs) { return attrs.params<size_t>(); })
    .set_attr(opreg::kInferType, [](opreg::TypeInference&) {})
    .set_attr<int>("nnvm_cost", 9);

TEST(Nnvm, FieldsReadAsDataMembers) {
  const Op* op = Op::Get("nnvm_pile");
  EXPECT_EQ(op, Op::Get("nnvm_stack"));
  EXPECT_EQ(op->name, "nnvm_stack");
  EXPECT_TRUE(op->num_inputs == 1 && op->num_outputs + 1 == 3 && op->support_level < 4);
  EXPECT_TRUE(Op::Get("nnvm_plain")->num_inputs == nnvm::kVarg);

  const std::string description = op->description;
  EXPECT_THAT(description, testing::MatchesRegex("Stacks arrays.\n\nDefined in .*:L[0-9]+"));
  EXPECT_EQ((std::ostringstream() << op->description).str(), op->description.c_str());
  EXPECT_TRUE(op->description == description && Op::Get("nnvm_native")->description.empty());

  // The C API hands out pointers to these.
  std::vector<const char*> types;
  for (const auto& argument : op->arguments) types.push_back(argument.type_info_str.c_str());
  EXPECT_THAT(types,
              ElementsAre(testing::StrEq("NDArray-or-Symbol[]"), testing::StrEq("int, required")));
  const std::vector<nnvm::ParamFieldInfo> copies = op->arguments;
  EXPECT_EQ(copies.size(), op->arguments.size());
  EXPECT_EQ(op->arguments[1].name, "num_args");
}

TEST(Nnvm, ANodeIsParsedAndCountedThroughItsOperator) {
  NodeAttrs attrs;
  attrs.op = Op::Get("nnvm_stack");
  attrs.dict = std::unordered_map<std::string, std::string>{{"num_args", "3"}};
  EXPECT_TRUE(attrs.parsed.empty());
  if (attrs.op->attr_parser) attrs.op->attr_parser(&attrs);
  EXPECT_EQ(attrs.op->get_num_inputs(attrs), 3);
  nnvm::get<StackParam>(attrs.parsed).num_args = 4;
  EXPECT_EQ(
      attrs.op->get_num_inputs != nullptr ? attrs.op->get_num_inputs(attrs) : attrs.op->num_inputs,
      4);

  EXPECT_TRUE(attrs.op->get_num_outputs == nullptr && !Op::Get("nnvm_plain")->attr_parser);
  EXPECT_THROW(attrs.op->get_num_outputs(attrs), opreg::Error);
  EXPECT_THAT([&] { nnvm::get<int>(attrs.parsed); },
              ThrowsMessage<opreg::Error>(HasSubstr("StackParam")));
  attrs.parsed.clear();
  EXPECT_THAT([&] { nnvm::get<int>(attrs.parsed); },
              ThrowsMessage<opreg::Error>(HasSubstr("no value")));
}

TEST(Nnvm, MapsHaveLevelsGroupsAndOneType) {
  static auto& cost = Op::GetAttr<int>("nnvm_cost");
  EXPECT_EQ(&cost, &Op::GetAttr<int>("nnvm_cost"));
  EXPECT_EQ(cost[Op::Get("nnvm_stack")], 1);
  EXPECT_EQ(cost[Op::Get("nnvm_plain")], 5);
  EXPECT_EQ(cost.get(nullptr, -1), -1);
  EXPECT_THROW(Op::GetAttr<float>("nnvm_cost"), opreg::Error);
  EXPECT_THROW(Op::Get("nnvm_absent"), opreg::Error);

  const nnvm::OpMap<nnvm::FInferType>& infer = Op::GetAttr<nnvm::FInferType>("FInferType");
  std::vector<int> in = {4};
  std::vector<int> out = {-1};
  EXPECT_TRUE(infer[Op::Get("nnvm_stack")]({}, &in, &out) && out == in);
  EXPECT_EQ(infer.count(Op::Get("nnvm_native")), 0);  // Its rule has opreg's type.
  EXPECT_THROW(infer[Op::Get("nnvm_plain")], opreg::Error);
}

TEST(Nnvm, OpregSeesWhatWasRegistered) {
  const opreg::Snapshot now = opreg::Registry::Global().snapshot();
  opreg::NodeAttrs attrs{now.GetOp("nnvm_stack"), "node", {}, {}, {}};
  EXPECT_THAT([&] { now.ParseAttrs(attrs); }, ThrowsMessage<opreg::Error>(HasSubstr("is missing")));
  attrs.dict["num_args"] = "2";
  now.ParseAttrs(attrs);
  EXPECT_EQ(attrs.params<StackParam>().num_args, 2);
  EXPECT_EQ(attrs.dict.at("parsed_for"), "nnvm_stack");
  EXPECT_EQ(now.NumInputs(attrs), 2);
  EXPECT_THAT(now.Get(attrs.op, opreg::kListInputNames)(attrs), ElementsAre("node_first"));
  EXPECT_EQ(now.Find(attrs.op, opreg::kListOutputNames), nullptr);
  EXPECT_EQ(now.Get(attrs.op, opreg::kNumVisibleOutputs)(attrs), 1);
  EXPECT_THAT(now.Get(attrs.op, opreg::kMutateInputs)(attrs), ElementsAre(1));
  EXPECT_THAT(now.Explain(attrs.op, "key_var_num_args").at(0).where.file,
              HasSubstr("nnvm_test.cc"));
}

TEST(Nnvm, ItSeesWhatOpregRegistered) {
  NodeAttrs attrs{Op::Get("nnvm_native"), "node", {{"a", "1"}, {"b", "2"}}, {}, {}};
  attrs.op->attr_parser(&attrs);
  EXPECT_EQ(attrs.op, Op::Get("nnvm_native"));
  EXPECT_EQ(nnvm::get<size_t>(attrs.parsed), 2);
  EXPECT_EQ(attrs.op->get_num_outputs(attrs), 2);
  EXPECT_EQ(Op::GetAttr<int>("nnvm_cost")[attrs.op], 9);
}

TEST(Nnvm, ThreadsAgreeOnAnOperatorWhileItsFieldsChange) {
  const auto set_inputs = [](uint32_t count) {
    opreg::Transaction tx;
    nnvm::OpBuilder(tx.op("nnvm_busy")).set_num_inputs(count).add_argument("x", "int", "");
    opreg::Registry::Global().Commit(std::move(tx));
  };
  constexpr uint32_t kLast = 50;
  set_inputs(0);
  std::vector<const Op*> found(4);
  {
    std::vector<std::jthread> readers;
    readers.reserve(found.size());
    for (const Op*& op : found) {
      readers.emplace_back([&op] {
        op = Op::Get("nnvm_busy");
        for (uint32_t count = 0; count < kLast; std::this_thread::yield()) {
          count = op->num_inputs;
          EXPECT_EQ(op->arguments[count].name, "x");
        }
      });
    }
    for (uint32_t count = 1; count <= kLast; ++count) set_inputs(count);
  }
  EXPECT_THAT(found, testing::Each(Op::Get("nnvm_busy")));
}

}  // namespace
}  // namespace written_for_nnvm
