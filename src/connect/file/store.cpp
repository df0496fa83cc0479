#include "connect/file/store.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRotationCharacters = "0123456789.-_T";

[[noreturn]] void fail_on_file(const std::string& path) {
  throw std::system_error(errno, std::generic_category(), "could not read \"" + path + '"');
}

std::string identity_of(const struct stat& status) { return format_number(status.st_ino); }

/// What follows a log's name once it is rotated: ".1", "-20240105", ".2024-01-05.gz".
bool is_rotation_suffix(std::string_view suffix) {
  if (suffix.ends_with(".gz")) suffix.remove_suffix(3);
  return suffix.size() > 1 && !is_digit(suffix[0]) && is_digit(suffix[1]) &&
         suffix.find_first_not_of(kRotationCharacters) == suffix.npos;
}

/// Such as app.log-20240105 and syslog.1, but not part-0001.
bool is_rotated_name(std::string_view name) {
  if (name.ends_with(".gz")) name.remove_suffix(3);
  std::size_t suffix = name.find_last_not_of(kRotationCharacters) + 1;
  return is_rotation_suffix(name.substr(suffix)) && name.find('.') <= suffix;
}

class LocalStore final : public Store {
 public:
  explicit LocalStore(const std::string& path) : path_(path) {}

  std::vector<StoredFile> list() override {
    std::vector<StoredFile> files;
    if (fs::is_directory(path_)) {
      list_directory(files);
    } else {
      list_log(files);
    }
    sort_oldest_first(files);
    return files;
  }

  std::optional<int> open(const StoredFile& file) override {
    int descriptor = ::open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0 && errno == ENOENT) return std::nullopt;
    struct stat status {};
    if (descriptor < 0 || fstat(descriptor, &status) != 0) fail_on_file(file.path);
    if (identity_of(status) == file.identity) return descriptor;
    close(descriptor);
    return std::nullopt;
  }

  bool shows_partial_files() const override { return true; }
  std::chrono::milliseconds polling_period() const override {
    return std::chrono::milliseconds(100);
  }

 private:
  static std::optional<StoredFile> describe(const fs::path& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 && errno != ENOENT) fail_on_file(path);
    if (!S_ISREG(status.st_mode)) return std::nullopt;
    return StoredFile{path, identity_of(status), status.st_size,
                      status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec};
  }

  void list_directory(std::vector<StoredFile>& files) const {
    for (fs::recursive_directory_iterator entry(path_), end; entry != end; ++entry) {
      std::string name = entry->path().filename();
      if (is_temporary_name(name)) {
        entry.disable_recursion_pending();
      } else if (auto file = describe(entry->path())) {
        file->is_rotated = is_rotated_name(name);
        files.push_back(std::move(*file));
      }
    }
  }

  void list_log(std::vector<StoredFile>& files) const {
    std::string name = path_.filename();
    // The log comes first: if it is rotated meanwhile, it then fails to open, and is not missed.
    if (auto file = describe(path_)) {
      files.push_back(std::move(*file));
    } else if (fs::exists(path_)) {
      throw std::runtime_error('"' + path_.string() +
                               "\" is not a regular file, so no position in it can be kept");
    }
    std::error_code unlistable;
    for (const auto& entry : fs::directory_iterator(path_.parent_path(), unlistable)) {
      std::string other = entry.path().filename();
      if (!other.starts_with(name) || !is_rotation_suffix(other.substr(name.size()))) continue;
      if (auto file = describe(entry.path())) {
        file->is_rotated = true;
        file->is_asked_for = false;
        files.push_back(std::move(*file));
      }
    }
  }

  fs::path path_;
};

}  // namespace

std::string StoredFile::version() const {
  return concat(identity, ":", format_number(size), ":", format_number(modified));
}

std::unique_ptr<Store> local_store(const std::string& path) {
  // Links stay unresolved, since one may be pointed at each new log.
  return std::make_unique<LocalStore>(fs::absolute(path).lexically_normal());
}

bool is_temporary_name(std::string_view name) {
  for (std::string_view suffix : {".tmp", ".part", ".partial", ".crdownload", "~"}) {
    if (name.ends_with(suffix)) return true;
  }
  return name.starts_with('.') || name.starts_with("~$") || name == "_SUCCESS" ||
         name == "_temporary" || name == "_metadata" || name == "_common_metadata";
}

void sort_oldest_first(std::vector<StoredFile>& files) {
  std::sort(files.begin(), files.end(), [](const StoredFile& a, const StoredFile& b) {
    if (a.modified != b.modified) return a.modified < b.modified;
    return a.is_rotated != b.is_rotated ? a.is_rotated : a.path < b.path;
  });
}

}  // namespace live_views::connect
