#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <system_error>
#include <utility>

#include "connect/arrow/protocol.hpp"
#include "connect/export/row_writer.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

std::string type_node(std::string_view name, std::string_view type, std::string_view modifier,
                      int children) {
  std::string frames;
  for (std::string_view part : {name, type, modifier}) append_frame(frames, part);
  append_frame(frames, format_number(children));
  return frames;
}

/// The frames of a type's tree, or nothing if some part of it has no match in Arrow.
std::optional<std::string> describe_type(cli::Connection& db, const std::string& name,
                                         const std::string& oid, const std::string& modifier) {
  cli::Result type = db.execute(
      "SELECT typtype, CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname END,"
      " typbasetype, typtypmod, typrelid, typelem, typreceive = 'array_recv'::regproc"
      " FROM pg_type WHERE oid = $1",
      {oid});
  std::string_view kind = type.at(0, 0);
  if (kind == "d") return describe_type(db, name, type.text(0, 2), type.text(0, 3));
  if (kind == "e") return type_node(name, "text", "-1", 0);
  if (type.at(0, 6) == "t") {
    auto element = describe_type(db, name, type.text(0, 5), modifier);
    return element ? type_node(name, "list", "-1", 1) + *element : element;
  }
  if (kind == "c") {
    cli::Result members = db.execute(
        "SELECT attname, atttypid, atttypmod FROM pg_attribute"
        " WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
        {type.text(0, 4)});
    std::string frames = type_node(name, "struct", "-1", members.rows());
    for (int i = 0; i < members.rows(); ++i) {
      auto member = describe_type(db, members.text(i, 0), members.text(i, 1), members.text(i, 2));
      if (!member) return member;
      frames += *member;
    }
    return frames;
  }
  if (std::ranges::count(kArrowTypes, type.at(0, 1)) == 0) return std::nullopt;
  return type_node(name, type.at(0, 1), modifier, 0);
}

std::string path_beside_this_program(const char* name) {
  std::string path(4096, '\0');
  path.resize(std::max<ssize_t>(readlink("/proc/self/exe", path.data(), path.size()), 0));
  return path.substr(0, path.rfind('/') + 1) + name;
}

/// live-views-arrow, with a pipe to its standard input.
class ArrowProcess {
 public:
  explicit ArrowProcess(int output) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
    input_ = ends[1];
    fcntl(input_, F_SETPIPE_SZ, 1 << 20);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    std::string program = path_beside_this_program(kArrowProgram);
    if (access(program.c_str(), X_OK) != 0) program = kArrowProgram;
    char* words[] = {program.data(), nullptr};
    int error = posix_spawnp(&pid_, program.c_str(), &actions, nullptr, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    if (error != 0) {
      close(input_);
      throw std::runtime_error(concat("could not run ", program, ": ",
                                      std::generic_category().message(error),
                                      "\nHINT: `make install-arrow` builds and installs it."));
    }
    std::signal(SIGPIPE, SIG_IGN);
  }

  ArrowProcess(const ArrowProcess&) = delete;
  ArrowProcess& operator=(const ArrowProcess&) = delete;
  ~ArrowProcess() { end(); }

  /// Returns false if the program has ended.
  bool send(std::string_view frames) const {
    try {
      write_fully(input_, frames);
      return true;
    } catch (const std::system_error&) {
      return false;
    }
  }

  /// Returns whether the program succeeded.
  bool end() {
    if (input_ < 0) return false;
    close(std::exchange(input_, -1));
    int status = -1;
    while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) continue;
    return status == 0;
  }

 private:
  int input_ = -1;
  pid_t pid_ = 0;
};

class ArrowWriter final : public RowWriter {
 public:
  ArrowWriter(const ExportTarget& target, bool as_file,
              const std::optional<std::string>& numeric_as)
      : process_(target.descriptor) {
    append_frame(frames_, as_file ? "file" : "stream");
    frames_ += type_node("", "struct", "-1", target.columns.columns());
    for (int i = 0; i < target.columns.columns(); ++i) {
      std::string name = PQfname(target.columns.get(), i);
      std::string& expression = expressions_.emplace_back(target.db.quote_identifier(name));
      auto describe = [&](const cli::Result& columns, int index) {
        return describe_type(target.db, name, format_number(PQftype(columns.get(), index)),
                             format_number(PQfmod(columns.get(), index)));
      };
      auto cast_to = [&](const std::string& type) {
        expression += "::" + type;
        return describe(target.db.execute("SELECT NULL::" + type), 0);
      };
      std::optional<std::string> tree = describe(target.columns, i);
      if (numeric_as && tree == type_node(name, "numeric", "-1", 0)) tree = cast_to(*numeric_as);
      if (!tree) tree = cast_to("text");
      frames_ += tree.value();
    }
  }

  std::string copy_statement(const std::string& query) const override {
    return concat("COPY (SELECT ", join(expressions_, ", "), " FROM (", query,
                  ") AS exported) TO STDOUT (FORMAT binary)");
  }
  bool is_binary() const override { return true; }

  void write(std::string_view row) override {
    append_frame(frames_, row);
    if (frames_.size() >= (256 << 10)) send();
  }

  void flush() override {
    append_frame(frames_, "");
    send();
  }

  void finish() override {
    append_frame(frames_, kArrowEnd);
    send();
    if (!process_.end()) fail();
  }

 private:
  void send() {
    if (!process_.send(frames_)) fail();
    frames_.clear();
  }

  [[noreturn]] static void fail() { throw std::runtime_error("the Arrow data is incomplete"); }

  ArrowProcess process_;
  std::vector<std::string> expressions_;
  std::string frames_;
};

}  // namespace

std::unique_ptr<RowWriter> arrow_writer(const ExportTarget& target, bool as_file,
                                        const std::optional<std::string>& numeric_as) {
  return std::make_unique<ArrowWriter>(target, as_file, numeric_as);
}

}  // namespace live_views::connect
