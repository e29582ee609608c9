#include "repository.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <utility>

namespace server {
namespace {

namespace fs = std::filesystem;
using opreg::Require;
using opreg::Str;

constexpr std::string_view kSymbolSuffix = "-symbol.json";

bool IsSymbol(const fs::directory_entry& file) {
  return file.path().string().ends_with(kSymbolSuffix);
}

// What a client must send, such as "data: float32".
std::string Signature(const opreg::Model& model) {
  std::string text;
  for (const opreg::TensorInfo& input : model.inputs()) {
    text += Str(text.empty() ? "" : ", ", input.name, ": ", input.dtype);
  }
  return text;
}

// Runs a batch of one, if no other extent is open. That also shows that the model works.
void WarmUp(const opreg::Model& model) {
  std::vector<opreg::TensorInfo> inputs(model.inputs().begin(), model.inputs().end());
  for (opreg::TensorInfo& input : inputs) {
    if (input.shape.rank() > 0 && input.shape[0] == opreg::kUnknownExtent) input.shape[0] = 1;
    if (!input.shape.is_known()) return;
  }
  model.WarmUp(inputs);
}

}  // namespace

Repository::Repository(fs::path folder, opreg::LoadOptions options)
    : folder_(std::move(folder)), options_(std::move(options)) {
  Require(fs::is_directory(folder_), "'", folder_.string(), "' is not a folder");
  for (const std::string& name : NamesInFolder()) Load(name);
}

std::shared_ptr<const Served> Repository::Find(const std::string& name,
                                               const std::string& version) const {
  std::shared_ptr<const Served> served = Current(name);
  if (!served) throw NotFound(Str("no model '", name, "' is loaded"));
  if (!version.empty() && version != served->version) {
    throw NotFound(Str("'", name, "' is at version ", served->version, ", not ", version));
  }
  return served;
}

void Repository::Load(const std::string& name) {
  // A client only ever chooses among these names, so it cannot make up a path.
  if (!NamesInFolder().contains(name)) throw NotFound(Str("the folder has no model '", name, "'"));
  const std::lock_guard changing(change_mutex_);
  const opreg::Model model = Read(name);
  // A weight that the new file lacks would show as an input, and fail every request.
  const std::shared_ptr<const Served> old = Current(name);
  if (old && Signature(old->model) != Signature(model)) {
    opreg::Fail("'", name, "' takes (", Signature(old->model), "), but its new files take (",
                Signature(model), "); unload it first if that is meant");
  }
  auto served = std::make_shared<const Served>(Served{name, Str(++num_loads_[name]), model});
  const std::lock_guard lock(served_mutex_);
  served_[name] = std::move(served);
}

void Repository::Unload(const std::string& name) {
  const std::lock_guard changing(change_mutex_);
  const std::shared_ptr<const Served> old = Find(name, "");  // Is freed outside the lock below.
  const std::lock_guard lock(served_mutex_);
  served_.erase(name);
}

std::map<std::string, std::string> Repository::Versions() const {
  std::map<std::string, std::string> versions;
  for (const std::string& name : NamesInFolder()) versions[name] = "";
  const std::lock_guard lock(served_mutex_);
  for (const auto& [name, served] : served_) versions[name] = served->version;
  return versions;
}

std::set<std::string> Repository::NamesInFolder() const {
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with('.') || name == kSymbolSuffix) continue;
    std::error_code is_no_folder;
    if (IsSymbol(entry)) {
      names.insert(name.substr(0, name.size() - kSymbolSuffix.size()));
    } else if (std::any_of(fs::directory_iterator(entry, is_no_folder), {}, IsSymbol)) {
      names.insert(name);
    }
  }
  return names;
}

opreg::Model Repository::Read(const std::string& name) const {
  opreg::LoadOptions options = options_;
  const fs::path inputs = folder_ / (name + ".inputs.json");
  std::string subject = inputs.string();
  try {
    if (fs::exists(inputs)) {
      std::ostringstream text;
      text << std::ifstream(inputs).rdbuf();
      options.inputs = DecodeInputList(text.str());
    }
    subject = name;
    const opreg::Model model = opreg::Model::Load(folder_ / name, options);
    WarmUp(model);
    return model;
  } catch (const opreg::Error& error) {
    opreg::Fail("cannot load '", subject, "': ", error.what());
  }
}

std::shared_ptr<const Served> Repository::Current(const std::string& name) const {
  const std::lock_guard lock(served_mutex_);
  const auto found = served_.find(name);
  return found == served_.end() ? nullptr : found->second;
}

}  // namespace server
