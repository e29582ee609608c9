#include "cli/outputs/saved_outputs.h"

#include <algorithm>

#include "base/elements.h"
#include "base/integers.h"
#include "base/text.h"
#include "format/npy.h"

namespace opreg::cli {
namespace {

std::string ToNpy(Value value, const void* elements) {
  const DType own = value.dtype;
  if (own == DType::kBfloat16) value.dtype = DType::kFloat32;  // NumPy has no such type.
  std::string payload(value.bytes(), '\0');
  ConvertElements(elements, own, payload.data(), value.dtype, value.shape.size());

  // The first letters of "float32", "int8", "uint8" and "bool" are NumPy's codes for them.
  std::string header = Str("{'descr': '<", NameOf(value.dtype).substr(0, 1), WidthOf(value.dtype),
                           "', 'fortran_order': False, 'shape': (", Join(value.shape),
                           value.shape.rank() == 1 ? "," : "", ")}");
  constexpr int64_t kPreambleBytes = 10;
  header.resize(RoundUp(kPreambleBytes + std::ssize(header) + 1, 64) - kPreambleBytes, ' ');
  header.back() = '\n';
  const std::string version_and_size = {1, 0, static_cast<char>(header.size() & 0xff),
                                        static_cast<char>(header.size() >> 8)};
  return Str(kNpyMagic, version_and_size, header, payload);
}

// A node and its output are called "fc" and "fc_output".
bool NamesSameOutput(const std::string& a, const std::string& b) {
  return a == b || a == b + "_output" || a + "_output" == b;
}

}  // namespace

std::string NameSavedOutput(const std::string& prefix, const std::string& stem, size_t number) {
  return Str(prefix, stem, stem.empty() ? "" : "_", number, ".npy");
}

void SaveOutput(const std::string& path, const TensorView& output) {
  WriteFile(path, ToNpy({output.shape(), output.dtype()}, output.data()));
}

Names FindSavedOutputs(const std::string& prefix, const std::string& stem,
                       const Workload& workload) {
  Names files;
  for (const size_t number : workload.output_numbers) {
    files.push_back(NameSavedOutput(prefix, stem, number));
  }
  if (std::ranges::any_of(files, Exists)) {
    const std::string further = NameSavedOutput(prefix, stem, workload.graph.outputs.size());
    if (Exists(further)) files.push_back(further);
    return files;
  }
  for (const char* extension : {".npz", ".nd", ".npy"}) {
    if (Exists(Str(prefix, stem, extension))) return {Str(prefix, stem, extension)};
  }
  return {};
}

std::vector<Value> ReadSavedOutputs(const Names& files, const Workload& workload) {
  std::vector<Value> arrays;
  for (const std::string& file : files) {
    const SampleContents contents = ReadSampleFile(file);
    Require(!contents.image, Quoted(file), " is a picture, and no saved output");
    arrays.insert(arrays.end(), contents.arrays.begin(), contents.arrays.end());
  }
  const Names& names = workload.output_names;
  const auto named = [&](const std::string& name) {
    return std::ranges::find_if(arrays,
                                [&](const Value& a) { return NamesSameOutput(a.name, name); });
  };
  const auto is_saved = [&](const std::string& name) { return named(name) != arrays.end(); };
  std::vector<Value> outputs;
  if (std::ranges::any_of(names, is_saved)) {
    for (const std::string& name : names) {
      Require(is_saved(name), "output ", Quoted(name), " is not in ", FirstFew(files));
      outputs.push_back(*named(name));
    }
    return outputs;
  }
  if (arrays.size() == workload.graph.outputs.size()) {  // Those that are left out too.
    for (const size_t number : workload.output_numbers) outputs.push_back(arrays[number]);
    return outputs;
  }
  Require(arrays.size() >= names.size(), "the model has ", Counted(std::ssize(names), "output"),
          ", but there are only ", arrays.size(), " in ", FirstFew(files));
  return arrays;
}

}  // namespace opreg::cli
