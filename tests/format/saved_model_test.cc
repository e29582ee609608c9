// Whole models: as each version of MXNet saved them, and as people then mishandle them.
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "opreg/c_predict_api.h"
#include "runtime/loaded_model.h"
#include "support/net.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

struct SavedModel {
  explicit SavedModel(const std::string& name)
      : json(ReadFile("data/formats/" + name + "/model-symbol.json")),
        params(ReadFile("data/formats/" + name + "/model-0000.params")),
        expected(ReadArrays(ReadFile("data/formats/" + name + "/outputs.nd")).at(0).second) {
    for (auto& [key, tensor] : ReadArrays(ReadFile("data/formats/" + name + "/inputs.nd"))) {
      inputs[key] = tensor;
    }
  }

  testing::AssertionResult Matches(Mode mode = Mode::kOptimized) const {
    return IsCloseToScale(RunModel(json, params, inputs, mode).at(0), expected,
                          expected.dtype == DType::kFloat16 ? 4e-3 : 1e-5);
  }
  std::string Error() const {
    return ErrorOf([&] { RunModel(json, params, inputs); });
  }

  // Saves the parameters again, under the names that `rename` gives. An empty one drops the array.
  void RenameReadParameters(FunctionRef<std::string(const std::string&)> rename) {
    Tensors arrays;
    for (auto& [name, tensor] : ReadArrays(params)) arrays[rename(name)] = tensor;
    arrays.erase("");
    params = WriteArrays(arrays);
  }

  std::string json;
  std::string params;
  Tensors inputs;
  Tensor expected;
};

std::string ReplaceAll(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::vector<std::string> ListDialects() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator("data/formats")) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

class Dialect : public testing::TestWithParam<std::string> {};

TEST_P(Dialect, MatchesMxnet) {
  const SavedModel model(GetParam());
  EXPECT_TRUE(model.Matches(Mode::kOptimized));
  EXPECT_TRUE(model.Matches(Mode::kPortable));
}

TEST_P(Dialect, EveryTruncationIsCalledSo) {
  const SavedModel model(GetParam());
  for (size_t size = 1; size < model.params.size(); ++size) {
    const std::vector<char> part(model.params.begin(), model.params.begin() + size);
    ASSERT_THAT(ErrorOf([&] {
                  ReadParameters({part.data(), size});
                }),
                HasSubstr("truncated"))
        << size;
  }
  for (size_t size = 1; size <= model.json.rfind('}'); ++size) {
    ASSERT_THAT(ErrorOf([&] {
                  LoadedModel::Load({model.json.data(), size}, model.params);
                }),
                HasSubstr("truncated"))
        << size;
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, Dialect, testing::ValuesIn(ListDialects()),
                         [](const auto& info) { return info.param; });

TEST(SavedModels, WhatIsPassedInPlaceOfAFileIsNamed) {
  const std::pair<std::string, std::string> mistakes[] = {
      {"<!DOCTYPE html>\n<html><body>404</body></html>", "HTML"},
      {"\n  <?xml version=\"1.0\"?><Error>AccessDenied</Error>", "HTML or XML"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"},
      {"models/resnet-0000.params", "the file name 'models/resnet-0000.params'"},
      {"\x1f\x8b\x08", "gzip"},
      {"\xff\xfe{", "UTF-16"},
      {"", "it is empty"},
  };
  const SavedModel model("v1_9");
  for (const auto& mistake : mistakes) {
    EXPECT_THAT(ErrorOf([&] { LoadedModel::Load(mistake.first, model.params); }),
                AllOf(HasSubstr("symbol JSON"), HasSubstr(mistake.second)));
    EXPECT_THAT(ErrorOf([&] { LoadedModel::Load(model.json, mistake.first); }),
                AllOf(HasSubstr("parameter file"), HasSubstr(mistake.second)));
  }
}

TEST(SavedModels, SwappedFilesAreCalledSo) {
  for (const char* name : {"v1_9", "v2_0_gluon_export"}) {
    const SavedModel model(name);
    EXPECT_THAT(ErrorOf([&] { LoadedModel::Load(model.params, model.json); }),
                HasSubstr("swapped"));
    EXPECT_THAT(ErrorOf([&] { LoadedModel::Load(model.json, model.json); }), HasSubstr("swapped"));
  }
}

TEST(SavedModels, ByteOrderMarkCrlfAndTrailingTextChangeNothing) {
  SavedModel model("v1_9");
  model.json = "\xef\xbb\xbf\r\n" + ReplaceAll(model.json, "\n", "\r\n") + "\r\n\x1a}";
  EXPECT_TRUE(model.Matches());
}

TEST(SavedModels, NamesMayHoldAnyBytesOrEscapes) {
  const std::pair<std::string, std::string> spellings[] = {
      {"卷积", "卷积"},
      {"caf\xe9\xff", "caf\xe9\xff"},  // Not UTF-8.
      {"a\tb", "a\tb"},
      {R"(\u5377\u00e9\ud83d\ude00)", "卷é😀"},
      {R"(a\/\"}\\)", R"(a/"}\)"},
      {"\xef\x9c\x81", "\xef\x9c\x81"},  // For private use.
  };
  for (const auto& spelling : spellings) {
    SavedModel model("v1_9");
    model.json = ReplaceAll(model.json, "conv_weight", spelling.first);
    model.RenameReadParameters(
        [&](const std::string& name) { return ReplaceAll(name, "conv_weight", spelling.second); });
    EXPECT_TRUE(model.Matches()) << spelling.first;
  }
}

TEST(SavedModels, NothingBeyondTheClosingBraceIsRead) {
  const SavedModel model("v1_9");
  const size_t size = model.json.rfind('}') + 1;
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t room = (size / page + 1) * page;
  auto* memory = static_cast<char*>(
      mmap(nullptr, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_NE(memory, MAP_FAILED);
  ASSERT_EQ(mprotect(memory + room, page, PROT_NONE), 0);
  char* json = memory + room - size;
  std::copy_n(model.json.data(), size, json);

  const char* key = "data";
  const uint32_t bounds[] = {0, 4};
  const uint32_t extents[] = {2, 3, 8, 8};
  PredictorHandle predictor = nullptr;
  EXPECT_EQ(MXPredCreate(json, model.params.data(), static_cast<int>(model.params.size()), 1, 0, 1,
                         &key, bounds, extents, &predictor),
            0)
      << MXGetLastError();
  MXPredFree(predictor);
  munmap(memory, room + page);
}

TEST(SavedModels, PrefixesMayBeMissingOrWrong) {
  for (const char* prefix : {"", "arg:", "aux:"}) {
    SavedModel model("v1_9");
    model.RenameReadParameters([&](const std::string& name) { return prefix + name.substr(4); });
    EXPECT_TRUE(model.Matches()) << prefix;
  }
}

TEST(SavedModels, TheRightPrefixWins) {
  SavedModel model("v1_9");
  Tensors arrays = {{"fc_bias", Tensor::Random({5}, 1)}, {"aux:fc_bias", Tensor::Random({5}, 2)}};
  for (auto& [name, tensor] : ReadArrays(model.params)) arrays[name] = tensor;
  model.params = WriteArrays(arrays);
  EXPECT_TRUE(model.Matches());
}

TEST(SavedModels, AllMissingWeightsAreNamedAtOnce) {
  SavedModel model("v1_9");
  model.RenameReadParameters(
      [](const std::string& name) { return name.ends_with("bias") ? "" : name; });
  EXPECT_THAT(model.Error(), AllOf(HasSubstr("'conv_bias'"), HasSubstr("'fc_bias'")));
}

TEST(SavedModels, ParametersOfAnotherModelAreCalledSo) {
  SavedModel model("v1_9");
  model.params = SavedModel("v2_0_gluon_export").params;
  EXPECT_THAT(model.Error(), HasSubstr("another model"));
  model.params = WriteArrays({{"arg:conv_weight", Tensor::Random({4, 3, 5, 5}, 1)}});
  EXPECT_THAT(model.Error(), AllOf(HasSubstr("'conv_weight'"), HasSubstr("(4,3,5,5)")));
}

}  // namespace
}  // namespace opreg::test
