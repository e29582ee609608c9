// The models of one folder, and which version of each is being served.
#ifndef OPREG_EXAMPLES_SERVER_REPOSITORY_H_
#define OPREG_EXAMPLES_SERVER_REPOSITORY_H_

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "protocol.h"

namespace server {

class NotFound : public opreg::Error {
 public:
  using Error::Error;
};

// A request holds on to the version that it found, so a swap neither waits for requests nor fails
// any. The old version goes with the last of them. Thread-safe.
class Repository {
 public:
  // Loads every model of the folder, or throws.
  Repository(std::filesystem::path folder, opreg::LoadOptions options);

  // An empty `version` is the current one. Throws NotFound.
  std::shared_ptr<const Served> Find(const std::string& name, const std::string& version) const;

  // Reads the model's files again, and serves them as a new version. A failure changes nothing.
  void Load(const std::string& name);
  void Unload(const std::string& name);

  // The version of each model in the folder or in service. It is empty for one that is not loaded.
  std::map<std::string, std::string> Versions() const;

 private:
  std::set<std::string> NamesInFolder() const;
  opreg::Model Read(const std::string& name) const;
  std::shared_ptr<const Served> Current(const std::string& name) const;

  const std::filesystem::path folder_;
  const opreg::LoadOptions options_;

  std::mutex change_mutex_;  // Held for a whole load or unload. No inference waits for it.
  std::map<std::string, int64_t> num_loads_;

  mutable std::mutex served_mutex_;
  std::map<std::string, std::shared_ptr<const Served>> served_;
};

}  // namespace server

#endif  // OPREG_EXAMPLES_SERVER_REPOSITORY_H_
