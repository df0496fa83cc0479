#include "connect/file/bookmarks.hpp"

#include "connect/format/json.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {

Bookmarks::Bookmarks(Source& source) : source_(source) {
  for (const auto& [path, position] : source.positions()) {
    Json detail = Json::parse(position.detail);
    Bookmark& bookmark = by_path_[path];
    bookmark.offset = position.offset;
    bookmark.lines = detail["lines"].integer();
    bookmark.checksum = detail["checksum"].integer();
    bookmark.first = detail["first"].integer();
    bookmark.first_row = detail["first_row"].integer();
    bookmark.ends_mid_line = detail["ends_mid_line"].integer() != 0;
    bookmark.is_gone = detail["is_gone"].integer() != 0;
    bookmark.identity = detail["identity"].text;
    bookmark.modified = detail["modified"].integer();
    bookmark.version = detail["version"].text;
    by_first_.emplace(bookmark.first, path);
    since = detail["since"].integer();
  }
}

const Bookmark* Bookmarks::find(const std::string& path) const {
  auto found = by_path_.find(path);
  return found == by_path_.end() ? nullptr : &found->second;
}

std::vector<std::string> Bookmarks::paths_starting_with(std::uint32_t first) const {
  std::vector<std::string> paths;
  for (auto at = by_first_.lower_bound({first, ""}); at != by_first_.end() && at->first == first;
       ++at) {
    paths.push_back(at->second);
  }
  return paths;
}

void Bookmarks::set(const std::string& path, const Bookmark& bookmark) {
  erase(path);
  by_path_[path] = bookmark;
  by_first_.emplace(bookmark.first, path);
  source_.set_position(
      path, {bookmark.offset, concat("{\"lines\":", format_number(bookmark.lines),
                                     ",\"checksum\":", format_number(bookmark.checksum),
                                     ",\"first\":", format_number(bookmark.first),
                                     ",\"first_row\":", format_number(bookmark.first_row),
                                     ",\"ends_mid_line\":", bookmark.ends_mid_line ? "1" : "0",
                                     ",\"is_gone\":", bookmark.is_gone ? "1" : "0",
                                     ",\"identity\":", json_string(bookmark.identity),
                                     ",\"modified\":", format_number(bookmark.modified),
                                     ",\"version\":", json_string(bookmark.version),
                                     ",\"since\":", format_number(since.value_or(0)), "}")});
}

void Bookmarks::set_aside(const std::string& path) {
  if (const Bookmark* bookmark = find(path)) set(aside(path), *bookmark);
  erase(path);
}

void Bookmarks::erase(const std::string& path) {
  auto found = by_path_.find(path);
  if (found == by_path_.end()) return;
  source_.drop_position(path);
  by_first_.erase({found->second.first, path});
  by_path_.erase(found);
}

}  // namespace live_views::connect
