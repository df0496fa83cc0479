#include "connect/file/file_source.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "cli/client/signals.hpp"
#include "cli/client/text.hpp"
#include "connect/commands.hpp"
#include "connect/core/layout.hpp"
#include "connect/file/bookmarks.hpp"
#include "connect/file/columnar_reader.hpp"
#include "connect/file/content.hpp"

namespace live_views::connect {
namespace {

constexpr std::size_t kMaxRecordBytes = 16 << 20;
/// Beyond this, a file that only grows while it is followed is not summed again at each change.
constexpr std::int64_t kAlwaysSummedBytes = 1 << 20;
/// A line without an end counts as complete only once its file has been still for this long.
constexpr std::chrono::seconds kStillness(1);

/// How long the original of an object's copy is given to go, which makes the copy a move.
constexpr std::chrono::seconds kTimeToMove(5);
constexpr std::chrono::minutes kUnavailablePause(10);

std::chrono::nanoseconds age_of(const StoredFile& file) {
  return std::chrono::system_clock::now().time_since_epoch() -
         std::chrono::nanoseconds(file.modified);
}

/// Files were renamed during a pass over them, which must start again.
struct ListingIsStale {};

struct OpenFile {
  const StoredFile& stored;
  Content content;
  std::optional<Layout> layout;
  Bookmark bookmark;
  std::optional<StoredFile> original = {};  // if it is a copy
};

class FileSource {
 public:
  FileSource(Source& source, const cli::Arguments& arguments, Store& store)
      : source_(source),
        store_(store),
        reader_(source, arguments),
        bookmarks_(source),
        format_(RecordReader::format_option(arguments, "csv, json, jsonl, text, parquet, arrow")),
        pattern_(arguments.value("pattern").value_or("*")),
        follows_(arguments.has("follow")) {}

  std::size_t count() const { return files_.size(); }

  void read_all() {
    list();
    // A listing takes time, and may show a moved object in neither place. The next one cannot.
    std::vector<std::string> missing = missing_objects();
    if (!missing.empty()) list();
    if (unavailable_due_.tick())
      std::erase_if(seen_, [](const auto& seen) { return seen.second.is_unavailable; });
    unread_ = 0;
    for (const StoredFile& file : files_) unread_ += unread_bytes(file);
    for (const StoredFile& file : files_) {
      if (is_unchanged(file)) continue;
      unread_ -= unread_bytes(file);
      try {
        read(file);
      } catch (const FileUnavailable& error) {
        cli::report(error.what());
        seen_[file.path] = {file, file.size, true, {}, true};
      }
      if (source_.is_batch_full()) source_.commit(unread_);
    }
    for (const std::string& path : missing) {
      if (const Bookmark* bookmark = bookmarks_.find(path); bookmark && !find_listed(path)) {
        Bookmark gone = *bookmark;
        gone.is_gone = true;
        bookmarks_.set(path, gone);
      }
    }
    std::int64_t held = 0;
    std::map<std::string, Seen> still_there;
    for (const StoredFile& file : files_) {
      if (auto node = seen_.extract(file.path)) {
        held += node.mapped().held;
        still_there.insert(std::move(node));
      }
    }
    seen_ = std::move(still_there);
    source_.commit(held);
  }

 private:
  /// What this attempt has learnt of a path.
  struct Seen {
    StoredFile file;
    std::int64_t held = 0;  // bytes that wait for the rest of their record
    bool is_settled = true;
    std::optional<StoredFile> original = {};  // A copy gets another look when this changes.
    bool is_unavailable = false;
  };

  void list() {
    files_ = store_.list();
    source_.note_contact();
    std::erase_if(files_, [&](const StoredFile& file) {
      return fnmatch(pattern_.c_str(), file.path.c_str() + file.path.rfind('/') + 1, 0) != 0;
    });
    listed_.clear();
    for (const StoredFile& file : files_) listed_[file.path] = &file;
  }

  /// Those that have left their paths since the last pass.
  std::vector<std::string> missing_objects() const {
    std::vector<std::string> paths;
    if (store_.shows_partial_files()) return paths;
    for (const auto& [path, bookmark] : bookmarks_.all()) {
      if (!bookmark.is_gone && !find_listed(path)) paths.push_back(path);
    }
    return paths;
  }

  const StoredFile* find_listed(const std::string& path) const {
    auto found = listed_.find(path);
    return found == listed_.end() ? nullptr : found->second;
  }

  bool is_unchanged(const StoredFile& file) const {
    if (auto seen = seen_.find(file.path); seen != seen_.end()) {
      const std::optional<StoredFile>& original = seen->second.original;
      const StoredFile* listed = original ? find_listed(original->path) : nullptr;
      if (original && (!listed || listed->version() != original->version())) return false;
      return seen->second.is_settled && seen->second.file.version() == file.version();
    }
    const Bookmark* bookmark = bookmarks_.find(file.path);
    return bookmark && bookmark->version == file.version();
  }

  std::int64_t unread_bytes(const StoredFile& file) const {
    if (is_unchanged(file)) return 0;
    const Bookmark* bookmark = bookmarks_.find(file.path);
    return file.size - (bookmark && bookmark->offset <= file.size ? bookmark->offset : 0);
  }

  Content open(const StoredFile& file) {
    std::optional<int> descriptor = store_.open(file);
    if (!descriptor) throw ListingIsStale();
    return {*descriptor, file.path};
  }

  void read(const StoredFile& stored) {
    if (cli::printable(stored.path) != stored.path) {
      throw std::runtime_error(
          "the name " + stored.path +
          " is not printable UTF-8\nHINT: Rename the file, or leave it out with --pattern.");
    }
    bool may_be_growing = store_.shows_partial_files();
    // A second look, if the first ends within a record, may take the file's end for the record's.
    Seen seen = read(stored, !may_be_growing);
    if (seen.held > 0 && may_be_growing && (!follows_ || stored.is_rotated)) {
      seen_[stored.path] = seen;
      bool is_still = age_of(stored) >= kStillness;
      if (!is_still && !follows_) {
        cli::pause_for(kStillness);
        is_still = std::ranges::any_of(store_.list(), [&](const StoredFile& file) {
          return file.path == stored.path && file.version() == stored.version();
        });
      }
      seen.is_settled = false;
      if (is_still) seen = read(stored, true);
    }
    if (seen.held > 0 && !follows_) {
      cli::report(stored.path + " is being written; its last record is left for the next run");
    }
    seen_[stored.path] = seen;
  }

  Seen read(const StoredFile& stored, bool is_complete) {
    OpenFile file{stored, open(stored), {}, {}};
    try {
      if (format_ ? format_ == Format::kColumnar
                  : looks_columnar(stored.path, file.content.descriptor()))
        return read_columnar(file, is_complete);
      if (!find_first_record(file, is_complete)) {
        bool is_empty = file.layout ? file.layout->is_filler(file.content.window())
                                    : trim(file.content.window()).empty();
        return {stored, is_empty || is_complete ? 0 : stored.size};
      }
    } catch (const BadRecord& error) {
      if (!stored.is_asked_for && !is_recent(stored)) return {stored};
      throw RecordRefused(stored.path + ": " + error.what());
    }
    if (!go_to_bookmark(file)) return {stored, 0, true, file.original};
    return {stored, load_records(file, is_complete)};
  }

  /// Such a file cannot grow, so it is loaded in one transaction, and known by all its bytes.
  Seen read_columnar(OpenFile& file, bool is_complete) {
    const StoredFile& stored = file.stored;
    if (!columnar_) columnar_.emplace();
    try {
      columnar_->open(file.content.descriptor());
    } catch (const BadRecord& error) {
      if (is_complete) throw;
      bool is_still = age_of(stored) >= kStillness;
      if (follows_ && is_still) cli::report(concat(stored.path, " waits, since ", error.what()));
      return {stored, std::max<std::int64_t>(stored.size, 1), is_still};
    }
    file.content.pass_to(stored.size);
    file.bookmark.first = file.content.checksum();
    const Bookmark* own = bookmarks_.find(stored.path);
    Bookmark replaced = own ? *own : Bookmark();
    if (!go_to_bookmark(file)) return {stored, 0, true, file.original};
    if (file.content.offset() == 0) {
      file.bookmark.lines =
          columnar_->load(stored.path, reader_, [&](const Fields& row, std::int64_t number) {
            if (number % 4096 == 0) source_.show_progress(std::nullopt);
            if (number > 1) return;
            for (const Field& field : row)
              file.bookmark.first_row = checksum_of(field.text, file.bookmark.first_row);
            if (replaced.lines > 0 && replaced.first_row == file.bookmark.first_row &&
                !reader_.is_keyed())
              refuse_changed(stored, replaced);
          });
      file.content.jump_to(stored.size, file.bookmark.first);
    }
    save(file, true);
    return {stored};
  }

  [[noreturn]] static void refuse_changed(const StoredFile& file, const Bookmark& bookmark) {
    throw std::runtime_error(concat(
        file.path, " has changed within the ", format_number(bookmark.lines),
        " lines that were loaded, so appending it would repeat rows\nHINT: Give --upsert, or "
        "empty the table and call live_views.drop_source."));
  }

  bool is_recent(const StoredFile& file) const {
    return bookmarks_.since && file.modified >= *bookmarks_.since;
  }

  /// Finds the layout too. Returns false if the file has no complete record.
  bool find_first_record(OpenFile& file, bool is_complete) {
    Content& content = file.content;
    for (bool has_more = true; has_more;) {
      has_more = read_more(file);
      bool is_whole = !has_more && is_complete;
      file.layout = Layout::detect(content.window(), is_whole, file.stored.path, format_, reader_);
      if (!file.layout) continue;
      std::string_view text = content.window().substr(file.layout->start());
      while (auto cut = file.layout->cut(text, is_whole)) {
        file.bookmark.first = checksum_of(cut->record);
        if (cut->is_data) return true;
        text.remove_prefix(cut->length);
      }
      if (has_more) continue;
      if (!follows_) file.layout->prepare(reader_);
      content.consume(content.window().size() - text.size());
    }
    return false;
  }

  static bool read_more(OpenFile& file) {
    if (file.content.window().size() > kMaxRecordBytes) {
      throw RecordRefused(concat(
          file.stored.path, ", line ", format_number(file.bookmark.lines + 1),
          ": the record is longer than 16 MB\n", "HINT: Is a quote or a bracket never closed?"));
    }
    return file.content.read_more();
  }

  static bool continues(Content& content, const Bookmark& bookmark) {
    return content.pass_to(bookmark.offset) && content.checksum() == bookmark.checksum;
  }

  bool has_only_grown(const StoredFile& file) const {
    auto seen = seen_.find(file.path);
    return seen != seen_.end() && seen->second.file.identity == file.identity &&
           seen->second.file.size < file.size;
  }

  /// Whether the file that has the path now is still the one that was read there.
  bool is_in_place(const std::string& path) {
    const StoredFile* file = find_listed(path);
    if (!file) return false;
    const Bookmark& bookmark = *bookmarks_.find(path);

    Content content = open(*file);
    return continues(content, bookmark);
  }

  enum class Kinship { kNone, kCopy, kMoved };

  /// An object has moved if it has the content of one that went as it came.
  Kinship compare_objects(OpenFile& file, const std::string& path) {
    const StoredFile& stored = file.stored;
    const Bookmark& bookmark = *bookmarks_.find(path);
    // Encryption, or an upload in parts, gives a copy another ETag.
    bool is_alike =
        stored.identity == bookmark.identity ||
        bookmark.version ==
            StoredFile{path, bookmark.identity, stored.size, bookmark.modified}.version();
    if (bookmark.is_gone || !is_alike || path == Bookmarks::aside(stored.path) ||
        !continues(file.content, bookmark))
      return Kinship::kNone;
    const StoredFile* listed = find_listed(path);
    if (!listed || listed->identity != bookmark.identity) {
      cli::report(concat(stored.path, " was moved from ", path, ", and is not loaded again"));
      return Kinship::kMoved;
    }
    if (age_of(stored) < kTimeToMove && awaited_.insert(stored.path).second) {
      cli::pause_for(
          std::chrono::ceil<cli::Milliseconds>(kTimeToMove - std::max(age_of(stored), {})));
      throw ListingIsStale();
    }
    return Kinship::kNone;
  }

  /// What the file is to the one that was read at `path`, which starts with the same record.
  Kinship compare(OpenFile& file, const std::string& path) {
    const StoredFile& stored = file.stored;
    const Bookmark& bookmark = *bookmarks_.find(path);
    if (!store_.shows_partial_files()) return compare_objects(file, path);
    bool is_named_after_it =
        stored.path.starts_with(path) && (stored.is_rotated || stored.path == path + ".gz");
    // Equal content is not enough: today's file may well be the same as yesterday's.
    bool may_have_moved = is_named_after_it || stored.is_rotated ||
                          stored.modified == bookmark.modified ||
                          (stored.identity == bookmark.identity && stored.size > bookmark.offset);
    if (!may_have_moved) return Kinship::kNone;
    const StoredFile* listed = find_listed(path);
    if (!is_named_after_it && listed && listed->version() == bookmark.version)
      return Kinship::kNone;
    bool is_continued = continues(file.content, bookmark);
    if (!is_continued && !is_named_after_it) return Kinship::kNone;
    if (is_in_place(path)) {
      // A log is copied, or compressed, before the original goes.
      if (is_named_after_it) file.original = *listed;
      return is_named_after_it ? Kinship::kCopy : Kinship::kNone;
    }
    if (is_continued) return Kinship::kMoved;
    // The original grew, and was read, between the copy and the truncation.
    if (file.content.offset() >= bookmark.offset || stored.modified > bookmark.modified)
      return Kinship::kNone;
    save(file, true);
    return Kinship::kCopy;
  }

  /// Moves the content to where reading must go on. Returns false if the file is not to be read.
  bool go_to_bookmark(OpenFile& file) {
    const StoredFile& stored = file.stored;
    const Bookmark* own = bookmarks_.find(stored.path);
    bool starts_alike = own && own->first == file.bookmark.first;
    if (starts_alike && own->offset > kAlwaysSummedBytes && has_only_grown(stored)) {
      file.content.jump_to(own->offset, own->checksum);
    }
    if (starts_alike && continues(file.content, *own)) {
      file.bookmark = *own;
      return true;
    }
    for (const std::string& path : bookmarks_.paths_starting_with(file.bookmark.first)) {
      // An upserted file that returns to its earlier content must be applied again.
      if (path == stored.path || (reader_.is_keyed() && path == Bookmarks::aside(stored.path)))
        continue;
      Kinship kinship = compare(file, path);
      if (kinship == Kinship::kCopy) return false;
      if (kinship == Kinship::kNone) continue;
      file.bookmark = *bookmarks_.find(path);
      bookmarks_.erase(path);
      bookmarks_.set_aside(stored.path);
      return true;
    }
    if (!stored.is_asked_for && !is_recent(stored)) return false;
    if (starts_alike && !reader_.is_keyed() && file.layout &&
        file.layout->format() != Format::kText)
      refuse_changed(stored, *own);
    start_at_the_top(file);
    return true;
  }

  void start_at_the_top(OpenFile& file) {
    const std::string& path = file.stored.path;
    if (bookmarks_.find(path)) cli::report(path + " was replaced, and is read from its start");
    bookmarks_.set_aside(path);
    if (!bookmarks_.since) bookmarks_.since = file.stored.modified;
    file.content.pass_to(0);
    if (!file.layout) return;
    if (const std::string& title = file.layout->title(); !title.empty()) {
      cli::report(concat(path, ": skipping the lines above the header, from ", title));
    }
    while (file.content.window().size() < file.layout->start() && file.content.read_more())
      continue;
    std::string_view preamble = file.content.window().substr(0, file.layout->start());
    file.bookmark.lines = file.layout->count_lines(preamble);
    file.content.consume(preamble.size());
  }

  void save(OpenFile& file, bool is_at_end) {
    file.bookmark.offset = file.content.offset();
    file.bookmark.checksum = file.content.checksum();
    file.bookmark.is_gone = false;
    file.bookmark.identity = file.stored.identity;
    file.bookmark.modified = file.stored.modified;
    file.bookmark.version = is_at_end ? file.stored.version() : "";
    bookmarks_.set(file.stored.path, file.bookmark);
  }

  /// Returns how many bytes are left, for want of their record's end.
  std::int64_t load_records(OpenFile& file, bool is_complete) {
    Content& content = file.content;
    const Layout& layout = *file.layout;
    layout.prepare(reader_);
    Message message{file.stored.path, 0, {}, {}};
    const Table& table = reader_.loader()->table();
    if (table.has("_file")) message.extras.push_back({"_file", message.stream, Kind::kText});
    bool wants_line = table.has("_line");
    if (wants_line) message.extras.push_back({"_line", {}, Kind::kText});
    std::string line;

    for (bool has_more = true; has_more;) {
      // What is written meanwhile waits for the next pass, so that no file holds up the others.
      bool is_past_end = content.stored_offset() > file.stored.size && !content.is_compressed();
      has_more = !is_past_end && read_more(file);
      if (!has_more && is_complete && content.is_cut_short()) {
        throw RecordRefused(file.stored.path + ": the compressed data ends too soon");
      }
      bool is_whole = !has_more && is_complete && !is_past_end;
      while (auto cut = layout.cut(content.window(), is_whole)) {
        std::string_view text = content.window().substr(0, cut->length);
        message.position = file.bookmark.lines + 1 +
                           layout.count_lines(text.substr(0, cut->record.data() - text.data()));
        message.raw = cut->record;
        if (wants_line) message.extras.back().text = line = format_number(message.position);
        if (file.bookmark.ends_mid_line) {
          if (!cut->record.empty()) {
            reader_.reject(message,
                           "the line has grown since it was loaded, by " + excerpt(cut->record));
          }
        } else if (cut->is_data) {
          reader_.load(layout.format(), cut->record, message);
        }
        file.bookmark.lines += layout.count_lines(text);
        file.bookmark.ends_mid_line = layout.is_by_line() && text.back() != layout.line_end();
        content.consume(cut->length);
      }
      if (source_.is_batch_full()) {
        save(file, false);
        source_.commit(unread_ +
                       std::max<std::int64_t>(file.stored.size - content.stored_offset(), 1));
      }
    }
    bool is_at_end = layout.is_filler(content.window()) && !content.is_cut_short();
    save(file, is_at_end);
    return is_at_end ? 0 : std::max<std::int64_t>(content.window().size(), 1);
  }

  Source& source_;
  Store& store_;
  RecordReader reader_;
  Bookmarks bookmarks_;
  std::optional<ColumnarReader> columnar_;
  std::optional<Format> format_;
  std::string pattern_;
  bool follows_;
  std::vector<StoredFile> files_;
  std::map<std::string, const StoredFile*> listed_;
  std::map<std::string, Seen> seen_;
  std::set<std::string> awaited_;  // copies whose originals have been given time to go
  Ticker unavailable_due_{kUnavailablePause};
  std::int64_t unread_ = 0;  // in the files that this pass has yet to open
};

}  // namespace

std::vector<cli::Option> file_options() {
  return std::vector<cli::Option>{
             {"follow", "", "go on reading what is added", 'f'},
             {"format", "FORMAT", "csv, json, text, parquet or arrow, if the file does not tell"},
             {"pattern", "GLOB", "read only the files whose names match"},
             {"no-header", "", "CSV has the table's columns in order, and no header"}} +
         RecordReader::options();
}

int run_file_source(const cli::Arguments& arguments, const std::string& kind, Store& store) {
  return run_source(arguments, {kind, kind, "line", "bytes"}, [&](Source& source) {
    FileSource files(source, arguments, store);
    for (bool is_first = true;;) {
      cli::Milliseconds pause = store.polling_period();
      try {
        files.read_all();
        bool is_empty = files.count() == 0;
        std::string absence = "found no file at " + excerpt(arguments.operands()[0]);
        if (is_empty && !arguments.has("follow")) throw std::runtime_error(absence);
        if (!arguments.has("follow")) return;
        if (std::exchange(is_first, false) && is_empty) cli::report(absence + " yet");
      } catch (const ListingIsStale&) {
        // What has been read so far commits with the next pass.
        pause = std::min(pause, cli::Milliseconds(500));
      }
      // Looking at each of many files must not keep a processor busy.
      cli::pause_for(std::max(pause, cli::Milliseconds(files.count() / 20)));
    }
  });
}

cli::Command file_source_command() {
  return {"source file",
          {"PATH"},
          "load what is new in a file or a directory",
          file_options(),
          [](const cli::Arguments& arguments) {
            return run_file_source(arguments, "file", *local_store(arguments.operands()[0]));
          }};
}

}  // namespace live_views::connect
