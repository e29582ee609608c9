#include "cli/inputs/sample_files.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "format/array_file.h"
#include "format/file_kind.h"

namespace opreg::cli {
namespace {

namespace fs = std::filesystem;

bool HasExtension(const fs::path& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, absl::AsciiStrToLower(path.extension().string())) > 0;
}

// Pictures of the kinds that cannot be decoded are listed too, so that none goes missing unsaid.
bool IsNamedLikeSample(const fs::path& path) {
  return IsNamedLikePicture(path) || HasExtension(path, {".npy", ".npz", ".nd"});
}

Names ListFolder(const std::string& folder) {
  Names found;
  std::error_code dangling;  // Reading it will tell.
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with('.')) continue;
    const bool is_file = !entry.is_directory(dangling) && !entry.is_other(dangling);
    if (is_file && IsNamedLikeSample(entry)) found.push_back(entry.path());
  }
  Require(!found.empty(), "the folder ", Quoted(folder),
          " has no JPEG, PNG, BMP, .npy, .npz or .nd file");
  std::ranges::sort(found);
  return found;
}

// `is_named` says that the user has named the input, so that a lone array's own name is no matter.
void AssignArrays(SampleContents contents, const Names& inputs, bool is_named,
                  ByName<Source>& sources) {
  std::vector<Value>& arrays = contents.arrays;
  const auto is_input = [&](const Value& a) { return std::ranges::count(inputs, a.name) > 0; };
  if (std::ranges::any_of(arrays, is_input)) {
    std::erase_if(arrays, std::not_fn(is_input));  // They are labels, or the like.
  } else {
    Names names(arrays.size());
    std::ranges::transform(arrays, names.begin(), &Value::name);
    Require(!arrays.empty(), "it has no arrays");
    Require(names[0].empty() || (is_named && arrays.size() == 1), "its arrays are named ",
            FirstFew(names), ", but there is no input ", Quoted(names[0]), " for it to fill, only ",
            FirstFew(inputs), arrays.size() == 1 ? Str("; write ", inputs[0], "=FILE") : "");
    Require(arrays.size() <= inputs.size(), "it has ", arrays.size(),
            " arrays, but is to fill only ", FirstFew(inputs));
    for (size_t i = 0; i < arrays.size(); ++i) arrays[i].name = inputs[i];
  }
  for (const Value& array : arrays) sources[array.name] = {contents.file, array, {}};
}

}  // namespace

SampleList::SampleList(const ByName<Names>& paths) {
  std::string leader;
  for (const auto& [name, given] : paths) {
    std::vector<File>& list = lists_[name];
    for (const std::string& path : given) {
      if (std::error_code missing; !fs::is_directory(path, missing)) {
        list.push_back({path});
        continue;
      }
      for (const std::string& file : ListFolder(path)) list.push_back({file, true});
    }
    if (list.size() > leading_.size() || (!is_series() && list[0].is_in_folder)) {
      leading_ = list;
      leader = name;
    }
  }
  const auto called = [](const std::string& name) {
    return name.empty() ? "no name" : Quoted(name);
  };
  for (const auto& [name, list] : lists_) {
    Require(list.size() == leading_.size() || (list.size() == 1 && !list[0].is_in_folder),
            "each input needs as many files, but there are ", leading_.size(), " with ",
            called(leader), " and ", list.size(), " with ", called(name));
  }
}

Names SampleList::ListStems() const {
  Names stems;
  ByName<int64_t> uses;
  for (const File& file : leading_) {
    const std::string own = fs::path(file.path).stem();
    std::string stem = own;
    while (uses.contains(stem)) stem = Str(own, "-", ++uses[own]);
    uses[stem] = 1;
    stems.push_back(stem);
  }
  return stems;
}

ByName<SampleContents> SampleList::Read(int64_t index) const {
  ByName<SampleContents> sample;
  for (const auto& [name, list] : lists_) {
    sample.emplace(name, ReadSampleFile(list[list.size() == 1 ? 0 : index].path));
  }
  return sample;
}

ByName<Names> GroupByInput(const Names& arguments) {
  ByName<Names> paths;
  for (const std::string& argument : arguments) {
    const size_t equals = Exists(argument) ? std::string::npos : argument.find('=');
    const bool is_bare = equals == std::string::npos;
    paths[is_bare ? "" : argument.substr(0, equals)].push_back(
        is_bare ? argument : argument.substr(equals + 1));
  }
  return paths;
}

bool IsNamedLikePicture(const std::string& path) {
  return HasExtension(path, {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif",
                             ".tiff", ".heic", ".avif"});
}

SampleContents ReadSampleFile(const std::string& path) {
  const std::string bytes = ReadFile(path);
  return WithContext([&] { return Quoted(path); },
                     [&]() -> SampleContents {
                       if (IsPicture(bytes)) return {path, Image(bytes), {}};
                       Require(MayBeArrayFile(bytes),
                               "expected JPEG, PNG, BMP, .npy, .npz or .nd, but found ",
                               RecognizeFile(bytes));
                       std::vector<Value> arrays = ReadArrayFile(bytes);
                       for (const Value& array : arrays) {
                         Require(array.constant != nullptr, "an array was saved without any data");
                       }
                       return {path, std::nullopt, std::move(arrays)};
                     });
}

ByName<Source> AssignToInputs(ByName<SampleContents> sample, const Names& inputs) {
  Names unnamed = inputs;
  std::erase_if(unnamed, [&](const std::string& name) { return sample.contains(name); });
  ByName<Source> sources;
  for (auto& entry : sample) {
    const Names open = entry.first.empty() ? unnamed : Names{entry.first};
    SampleContents& contents = entry.second;
    Require(!open.empty(), "the model has no input left for ", Quoted(contents.file),
            "; its inputs are: ", Join(inputs));
    if (contents.image) {
      sources[open[0]] = {contents.file, {}, std::move(contents.image)};
    } else {
      WithContext([&] { return Quoted(contents.file); },
                  [&] { AssignArrays(contents, open, !entry.first.empty(), sources); });
    }
  }
  return sources;
}

bool NamesModel(const std::string& path) {
  try {
    FindModel({path, std::nullopt, ""});
    return true;
  } catch (const Error&) {
    return false;
  }
}

ModelFiles FindModelBefore(const ModelName& name, const Names& arguments) {
  if (!NamesModel(name.path) && Exists(name.path) && !name.path.ends_with(".params")) {
    const auto model = std::ranges::find_if(arguments, NamesModel);
    if (model != arguments.end()) {
      Fail("the arguments are swapped: ", Quoted(*model), " is the model, and must come before ",
           Quoted(name.path));
    }
  }
  for (const std::string& argument : arguments) {
    const bool is_of_model = HasExtension(argument, {".json", ".params"}) && NamesModel(argument);
    Require(!is_of_model, Quoted(argument), " is a file of a model, and no input; name the model ",
            "by one of its files, and use --params if the other has an unusual name");
  }
  ModelFiles files = FindModel(name);
  Require(!files.params.empty(), "there is no parameter file beside ", Quoted(files.symbol),
          ": expected PREFIX-EPOCH.params, or give --params");
  return files;
}

}  // namespace opreg::cli
