#pragma once

#include "connect/core/source.hpp"

namespace live_views::connect {

/// How far a file has been read, and what was in it. A name or an inode does not identify a
/// file, since logs are renamed, copied, truncated and compressed.
struct Bookmark {
  std::int64_t offset = 0;
  std::int64_t lines = 0;
  std::uint32_t checksum = 0;   // of all before the offset
  std::uint32_t first = 0;      // of the first record, or of all of a Parquet or Arrow file
  std::uint32_t first_row = 0;  // of such a file
  bool ends_mid_line = false;
  bool is_gone = false;  // an object that was deleted, and not moved
  std::string identity;  // these three are of the stored file
  std::int64_t modified = 0;
  std::string version;  // if it was read to its end
};

/// A source's positions, by path and by first record.
class Bookmarks {
 public:
  explicit Bookmarks(Source& source);

  const Bookmark* find(const std::string& path) const;
  const std::map<std::string, Bookmark>& all() const { return by_path_; }
  std::vector<std::string> paths_starting_with(std::uint32_t first) const;
  void set(const std::string& path, const Bookmark& bookmark);
  void erase(const std::string& path);
  /// Frees the path for another file. The last such bookmark stays, since its file may turn up
  /// elsewhere.
  void set_aside(const std::string& path);
  static std::string aside(const std::string& path) { return path + " (replaced)"; }

  /// When the first file that the source read had last been modified.
  std::optional<std::int64_t> since;

 private:
  Source& source_;
  std::map<std::string, Bookmark> by_path_;
  std::set<std::pair<std::uint32_t, std::string>> by_first_;
};

}  // namespace live_views::connect
