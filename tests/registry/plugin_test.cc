// Plug-ins, static registration and the C functions. The host is linked statically.
#include "opreg/plugin.h"

#include <sys/stat.h>

#include <fstream>
#include <thread>

#include "opreg/c_registry_api.h"
#include "opreg/register.h"
#include "registry/support.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

// As in nnvm, several statements add to one operator.
OPREG_REGISTER_OP(sum).describe("Adds.").add_alias("plus").add_argument("a", "tensor", "Left.");
OPREG_REGISTER_OP(sum).include("cheap").add_argument("b", "scalar", "Right.");
OPREG_REGISTER_OP_GROUP(cheap).set_attr(kCost, 2);
OPREG_REGISTER(tx) { tx.op("negate").set_attr<float>("gain", -1); }

TEST(StaticRegistration, FillsTheGlobalRegistryBeforeMain) {
  EXPECT_EQ(Op::GetAttr(kCost)[Op::Get("plus")], 2);
  EXPECT_EQ(Op::GetAttr<float>("gain")[Op::Get("negate")], -1);
  EXPECT_STREQ(Registry::Global().snapshot().Explain(Op::Get("sum"), "cost").at(0).where.file,
               __FILE__);
}

TEST(CApi, ListsAndDescribesOperators) {
  nn_uint count = 0;
  const char** names = nullptr;
  ASSERT_EQ(NNListAllOpNames(&count, &names), 0);
  OpHandle* ops = nullptr;
  nn_uint unique = 0;
  ASSERT_EQ(NNListUniqueOps(&unique, &ops), 0);
  const std::vector<std::string> listed(names, names + count);
  EXPECT_THAT(listed, AllOf(Contains("plus"), Contains("sum"), testing::WhenSorted(listed)));
  EXPECT_EQ(unique, count - 1);

  OpHandle op = nullptr;
  for (int i = 0; i < 2; ++i) ASSERT_EQ(NNGetOpHandle("plus", &op), 0);
  EXPECT_EQ(op, ops[0]);
  const char* name = nullptr;
  const char* description = nullptr;
  const char* result = "";
  const char** types = nullptr;
  const char** texts = nullptr;
  ASSERT_EQ(NNGetOpInfo(op, &name, &description, &count, &names, &types, &texts, &result), 0);
  ASSERT_EQ(count, 2);
  EXPECT_EQ(
      Str(name, " ", description, " ", names[0], types[0], texts[0], names[1], types[1], texts[1]),
      "sum Adds. atensorLeft.bscalarRight.");
  EXPECT_EQ(result, nullptr);
  ASSERT_EQ(NNGetOpInfo(ops[1], &name, &description, &count, &names, &types, &texts, nullptr), 0);
  EXPECT_EQ(Str(name, description, count), "negate0");
}

TEST(CApi, ErrorsBelongToTheirThread) {
  OpHandle op = &op;
  EXPECT_EQ(NNGetOpHandle("summ", &op), -1);
  EXPECT_EQ(op, nullptr);
  std::thread([&] {
    EXPECT_STREQ(NNGetLastError(), "");
    EXPECT_EQ(NNGetOpHandle(nullptr, &op), -1);
    EXPECT_EQ(NNGetOpHandle("sum", nullptr), -1);
    EXPECT_EQ(NNListAllOpNames(nullptr, nullptr), -1);
    EXPECT_EQ(NNListUniqueOps(nullptr, nullptr), -1);
    EXPECT_EQ(NNGetOpInfo(nullptr, {}, {}, {}, {}, {}, {}, {}), -1);
    EXPECT_EQ(OpregLoadPlugin(nullptr), -1);
    EXPECT_STREQ(NNGetLastError(), "argument 'path' is NULL");
  }).join();
  EXPECT_STREQ(NNGetLastError(), "Operator 'summ' is not registered (did you mean 'sum'?)");
}

TEST(Plugin, AddsItsEntryPointAndItsStaticsInOneCommit) {
  Registry registry;
  LoadPlugin(PluginPath("good"), registry);
  const Snapshot now = registry.snapshot();
  EXPECT_EQ(now.version(), 1);
  EXPECT_THAT(now.ListNames(), ElementsAre("from_entry", "from_static"));
  EXPECT_EQ(now.Get(now.GetOp("from_entry"), kCost), 3);
  EXPECT_THAT(
      Str(now.Explain(now.GetOp("from_entry"), "cost").at(0)),
      testing::ContainsRegex("good.cc:[0-9]+ through group 'plugged' in plug-in '.*good.so'"));
}

TEST(Plugin, LoadingItAgainUnderAnyPathDoesNothing) {
  const TempFolder folder;
  std::filesystem::create_symlink(PluginPath("good"), folder.Path("link.so"));
  ASSERT_EQ(OpregLoadPlugin(PluginPath("good").c_str()), 0) << NNGetLastError();
  const uint64_t version = Registry::Global().snapshot().version();
  LoadPlugin(PluginPath("good"));
  LoadPlugin(folder.Path("link.so"));
  LoadPlugin(folder.Copy(PluginPath("good"), "copy.so"));
  EXPECT_EQ(Registry::Global().snapshot().version(), version);
  EXPECT_EQ(Op::GetAttr(kLabel)[Op::Get("from_static")], "static");
}

TEST(Plugin, AConflictInAStaticFailsTheLoadAndCitesBothPlaces) {
  Registry registry;
  Commit(registry, [](Transaction& tx) { tx.op("from_static").set_attr(kLabel, "mine"); });
  EXPECT_THAT(FailureOf([&] { LoadPlugin(PluginPath("good"), registry); }),
              AllOf(HasSubstr("set twice"), HasSubstr("plugin_test.cc:"), HasSubstr("good.cc:")));
  EXPECT_THAT(registry.snapshot().ListNames(), ElementsAre("from_static"));
}

TEST(Plugin, AFailedLoadCanBeRetried) {
  Registry registry;
  EXPECT_THAT(FailureOf([&] { LoadPlugin(PluginPath("throwing"), registry); }),
              HasSubstr("its entry point threw: Operator 'ready' is not registered"));
  EXPECT_THAT(registry.snapshot().ListNames(), IsEmpty());
  Commit(Registry::Global(), [](Transaction& tx) { tx.op("ready"); });
  LoadPlugin(PluginPath("throwing"), registry);
  EXPECT_THAT(registry.snapshot().ListNames(), ElementsAre("must_not_appear"));
}

TEST(Plugin, WhatIsNoPluginOfOursIsAnErrorThatChangesNothing) {
  const TempFolder folder;
  std::ofstream(folder.Path("text.so")) << std::string(1000, 'x');
  std::filesystem::resize_file(folder.Copy(PluginPath("good"), "cut.so"), 5000);
  ASSERT_EQ(mkfifo(folder.Path("pipe.so").c_str(), 0600), 0);
  const std::pair<std::string, std::string> cases[] = {
      {"", "not a path"},
      {folder.Path("missing.so"), "No such file"},
      {folder.Path(""), "not a regular file"},
      {folder.Path("pipe.so"), "not a regular file"},
      {folder.Path("text.so"), "invalid ELF header"},
      {folder.Path("cut.so"), "truncated: it has 5000 bytes"},
      {PluginPath("foreign"), "not an opreg plug-in"},
      {PluginPath("newer"),
       Str("version 999 of the plug-in interface, but this is version ", kPluginInterfaceVersion)},
      {PluginPath("other_library"), "another C++ standard library"},
      {PluginPath("unresolved"), "undefined symbol: NobodyDefinesThis"},
      {PluginPath("own_copy"), "another copy of opreg"},
  };
  const uint64_t version = Registry::Global().snapshot().version();
  for (const auto& [path, reason] : cases) {
    EXPECT_EQ(OpregLoadPlugin(path.c_str()), -1);
    EXPECT_THAT(NNGetLastError(), AllOf(StartsWith("plug-in '" + path), HasSubstr(reason)));
  }
  EXPECT_EQ(Registry::Global().snapshot().version(), version);
}

}  // namespace
}  // namespace opreg::test
