#include "registry/shared_object.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

#include "opreg/error.h"

namespace opreg::internal {
namespace {

using Segment = ElfW(Phdr);

// dlopen waits for ever on a pipe, and dies of SIGBUS on a file that was copied only in part.
// Whatever else is wrong, it says so itself.
void RequireWholeFile(const std::string& path) {
  struct stat status {};
  if (path.find('/') == std::string::npos || stat(path.c_str(), &status) != 0) return;
  Require(S_ISREG(status.st_mode), "it is not a regular file");
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  ElfW(Ehdr) header{};
  if (!file || std::fread(&header, sizeof header, 1, file.get()) != 1 ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(Segment) ||
      std::fseek(file.get(), static_cast<long>(header.e_phoff), SEEK_SET) != 0) {
    return;
  }
  const auto size = static_cast<uint64_t>(status.st_size);
  Segment segment{};
  for (int i = 0; i < header.e_phnum && std::fread(&segment, sizeof segment, 1, file.get()); ++i) {
    const uint64_t end = segment.p_offset + segment.p_filesz;
    Require(segment.p_type != PT_LOAD || end <= size, "the file is truncated: it has ", size,
            " bytes, but needs at least ", end);
  }
}

std::string_view BuildIdIn(std::string_view notes, size_t alignment) {
  const auto padded = [&](size_t size) { return (size + alignment - 1) / alignment * alignment; };
  ElfW(Nhdr) note{};
  while (notes.size() >= sizeof note) {
    std::memcpy(&note, notes.data(), sizeof note);
    const size_t start = std::min(padded(sizeof note + note.n_namesz), notes.size());
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with(ELF_NOTE_GNU)) {
      return notes.substr(start, note.n_descsz);
    }
    notes.remove_prefix(std::min(padded(start + note.n_descsz), notes.size()));
  }
  return {};
}

struct BuildIdSearch {
  static int Visit(dl_phdr_info* object, size_t /*size*/, void* self) {
    auto& search = *static_cast<BuildIdSearch*>(self);
    const std::span<const Segment> segments(object->dlpi_phdr, object->dlpi_phnum);
    const uintptr_t wanted = reinterpret_cast<uintptr_t>(search.address) - object->dlpi_addr;
    const auto holds_it = [&](const Segment& segment) {
      return segment.p_type == PT_LOAD && wanted - segment.p_vaddr < segment.p_memsz;
    };
    if (std::none_of(segments.begin(), segments.end(), holds_it)) return 0;
    const char* base = static_cast<const char*>(search.address) - wanted;
    for (const Segment& segment : segments) {
      if (segment.p_type != PT_NOTE || !search.found.empty()) continue;
      search.found =
          BuildIdIn({base + segment.p_vaddr, segment.p_memsz}, segment.p_align == 8 ? 8 : 4);
    }
    return 1;
  }

  const void* address;
  std::string_view found = {};
};

}  // namespace

void* OpenSharedObject(const std::string& path) {
  Require(!path.empty() && path.find('\0') == std::string::npos, "that is not a path");
  RequireWholeFile(path);
  // RTLD_NOW makes a missing symbol an error here, and not a crash in some kernel.
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (handle != nullptr) return handle;
  const char* reason = dlerror();
  Fail(reason == nullptr ? "it cannot be opened" : reason);
}

void* FindSharedObject(const std::string& path) {
  return dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
}

std::string FindBesideLibrary(const char* file) {
  static constexpr char kInThisLibrary = 0;
  Dl_info info{};
  void* object = nullptr;
  char folder[PATH_MAX] = {};
  const bool is_in_library = dladdr1(&kInThisLibrary, &info, &object, RTLD_DL_LINKMAP) != 0 &&
                             *static_cast<link_map*>(object)->l_name != '\0';
  if (!is_in_library || dlinfo(object, RTLD_DI_ORIGIN, folder) != 0) return file;
  std::string beside = Str(static_cast<const char*>(folder), "/", file);
  return access(beside.c_str(), F_OK) == 0 ? beside : file;
}

std::string IdentifySharedObject(const void* address) {
  BuildIdSearch search{address};
  dl_iterate_phdr(BuildIdSearch::Visit, &search);
  if (search.found.empty()) return Str("at ", reinterpret_cast<uintptr_t>(address));
  std::string name = "build";
  for (const char byte : search.found) name += Str(".", static_cast<unsigned char>(byte));
  return name;
}

}  // namespace opreg::internal
