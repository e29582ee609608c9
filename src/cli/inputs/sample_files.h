// The files and folders that hold a model's inputs. A sample is what one request, or one item of a
// batch, is made from.
#ifndef OPREG_CLI_INPUTS_SAMPLE_FILES_H_
#define OPREG_CLI_INPUTS_SAMPLE_FILES_H_

#include <optional>
#include <string>
#include <vector>

#include "cli/inputs/image.h"
#include "format/model_files.h"
#include "runtime/signature.h"

namespace opreg::cli {

// What a file holds: a picture or arrays.
struct SampleContents {
  std::string file;
  std::optional<Image> image;
  std::vector<Value> arrays;
};

// Where one input comes from: an array, a picture, or neither.
struct Source {
  std::string file;
  std::optional<Value> array;
  std::optional<Image> image;
};

// Sample i has the i-th file of each input. A file that is alone serves all samples.
// Thread-compatible.
class SampleList {
 public:
  SampleList() = default;
  // The files and folders by the name of their input, which may be empty. Throws Error.
  explicit SampleList(const ByName<Names>& paths);

  int64_t size() const { return std::ssize(leading_); }
  bool is_series() const { return size() > 1 || (size() == 1 && leading_[0].is_in_folder); }
  const std::string& file(int64_t index) const { return leading_[index].path; }
  bool is_in_folder(int64_t index) const { return leading_[index].is_in_folder; }
  // For each sample, its file's name without folder and extension. A repeated one gets a number.
  Names ListStems() const;

  ByName<SampleContents> Read(int64_t index) const;  // Throws Error.

 private:
  struct File {
    std::string path;
    bool is_in_folder = false;
  };

  ByName<std::vector<File>> lists_;
  std::vector<File> leading_;  // The first of the longest lists, which names the samples.
};

ByName<Names> GroupByInput(const Names& arguments);  // Each "[NAME=]PATH".
bool IsNamedLikePicture(const std::string& path);
SampleContents ReadSampleFile(const std::string& path);  // Throws Error.

// Gives each picture and array to its input. Those without a name go in order to the `inputs` that
// have no file of their own. Throws Error.
ByName<Source> AssignToInputs(ByName<SampleContents> sample, const Names& inputs);

bool NamesModel(const std::string& path);

// The files of a model that is named before `arguments`, and has parameters. Throws Error, which
// says so if the model is among the arguments instead.
ModelFiles FindModelBefore(const ModelName& name, const Names& arguments);

}  // namespace opreg::cli

#endif  // OPREG_CLI_INPUTS_SAMPLE_FILES_H_
