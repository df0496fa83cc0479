#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace live_views::connect {

struct StoredFile {
  std::string path;
  std::string identity;  // stays the same while the file grows
  std::int64_t size = 0;
  std::int64_t modified = 0;  // nanoseconds since 1970
  bool is_rotated = false;    // named as a log's predecessor, such as app.log.1
  bool is_asked_for = true;   // and not only found beside the file that was

  std::string version() const;
};

/// A file cannot be read for now, which says nothing of the others.
class FileUnavailable : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// Where files come from.
class Store {
 public:
  virtual ~Store() = default;

  /// Oldest first.
  virtual std::vector<StoredFile> list() = 0;
  /// A descriptor, or nothing if the path no longer leads to this file. Throws FileUnavailable.
  virtual std::optional<int> open(const StoredFile& file) = 0;
  /// Whether a file can be seen while it is being written. If not, it is an object, which cannot
  /// grow, and which is moved by copying it and then deleting the original.
  virtual bool shows_partial_files() const = 0;
  virtual std::chrono::milliseconds polling_period() const = 0;
};

/// One file with its rotated predecessors, or the files in and below a directory.
std::unique_ptr<Store> local_store(const std::string& path);

/// Hidden files, and those that programs use while they write, are never read.
bool is_temporary_name(std::string_view name);

void sort_oldest_first(std::vector<StoredFile>& files);

}  // namespace live_views::connect
