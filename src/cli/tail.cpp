// live-views tail: a view's rows and changes as JSON Lines.

#include <unistd.h>

#include "cli/client/connection.hpp"
#include "cli/client/signals.hpp"
#include "cli/client/text.hpp"
#include "cli/commands.hpp"
#include "cli/handler.hpp"

namespace live_views::cli {
namespace {

/// A batch is printed only once all of it has arrived, so a lost connection repeats no line.
constexpr int kBatchRows = 20'000;
constexpr std::size_t kWriteBytes = 1 << 16;

class Tail {
 public:
  explicit Tail(const Arguments& arguments)
      : view_(arguments.operands()[0]),
        cursor_(arguments.value("after")),
        subscription_(arguments.value("subscription")),
        command_(arguments.value("exec")),
        key_(arguments.values("key")),
        by_key_(arguments.has("upsert") || arguments.has("key")),
        snapshot_(arguments.has("no-snapshot") ? "false" : "true"),
        follow_(!arguments.has("once")),
        connection_(arguments) {}

  void run() {
    if (subscription_) {
      connection_.execute("SELECT live_views.create_subscription($1, $2::regclass, $3, true)",
                          {subscription_, view_, snapshot_});
    }
    for (bool more = true; more;) {
      check_for_stop();
      try {
        more = copy_batch() || follow_;
      } catch (const ConnectionError& error) {
        connection_.recover(error);
      }
    }
  }

 private:
  std::string query() const {
    std::string call = by_key_ ? "subscribe_by_key($1::regclass" : "subscribe($1::regclass";
    for (std::size_t index = 0; index < key_.size(); ++index) {
      call += (index == 0 ? ", ARRAY[" : ", ") + connection_.quote_literal(key_[index]);
    }
    return "SELECT * FROM live_views." + call + (key_.empty() ? "" : "]") +
           ", after => $2, snapshot => $3, subscription => $4, max_rows => " +
           std::to_string(kBatchRows) + ", wait => " + (follow_ ? kPollingWait : "'0'") + ")";
  }

  /// Returns whether there may be more already.
  bool copy_batch() {
    acknowledge();
    const Result batch = connection_.execute(query(), {view_, cursor_, snapshot_, subscription_});
    const bool is_empty = batch.is_null(0, 1) || batch.at(0, 1) == "0";
    const bool is_first = !cursor_;
    // The first cursor is printed even with no change, so that there is one to resume from.
    if (!is_empty || (is_first && !subscription_)) deliver(batch);
    cursor_ = batch.text(batch.rows() - 1, 0);
    acknowledge();
    return batch.rows() >= kBatchRows || (is_first && subscription_);
  }

  void acknowledge() {
    if (!subscription_ || acknowledged_ == cursor_) return;
    // Else the next run would repeat what has been delivered.
    const StopDeferral deferral;
    connection_.execute("SELECT live_views.acknowledge($1, $2)", {subscription_, cursor_});
    acknowledged_ = cursor_;
  }

  void deliver(const Result& batch) const {
    if (!command_) return write_lines(batch, isatty(STDOUT_FILENO) != 0, print);
    Handler handler(*command_);
    write_lines(batch, false, [&](std::string_view text) { handler.add_input(text); });
    handler.run();
  }

  void write_lines(const Result& batch, bool is_terminal,
                   const std::function<void(std::string_view)>& write) const {
    std::vector<std::string> labels;
    labels.reserve(batch.columns());
    for (int column = 0; column < batch.columns(); ++column) {
      labels.push_back((column == 0 ? "{\"" : ", \"") + std::string(PQfname(batch.get(), column)) +
                       "\": ");
    }
    std::string text;
    for (int row = 0; row < batch.rows(); ++row) {
      for (int column = 0; column < batch.columns(); ++column) {
        text += labels[column];
        const std::string_view value = batch.at(row, column);
        if (batch.is_null(row, column)) {
          text += "null";
        } else if (column == 0 || (column == 1 && by_key_)) {
          text.append("\"").append(value).append("\"");
        } else if (is_terminal) {
          text += printable(value);
        } else {
          text += value;
        }
      }
      text += "}\n";
      if (text.size() < kWriteBytes) continue;
      write(text);
      text.clear();
    }
    write(text);
  }

  std::string view_;
  std::optional<std::string> cursor_;
  std::optional<std::string> subscription_;
  std::optional<std::string> command_;
  std::optional<std::string> acknowledged_;
  std::vector<std::string> key_;
  bool by_key_;
  std::string snapshot_;
  bool follow_;
  Connection connection_;
};

}  // namespace

Command tail_command() {
  return {
      "tail",
      {"VIEW"},
      "print a view's rows and then its changes, as JSON Lines",
      {{"after", "CURSOR", "print only the changes after this cursor"},
       {"no-snapshot", "", "leave out the rows that the view has now"},
       {"subscription", "NAME", "resume from this named subscription, which is made if missing"},
       {"exec", "COMMAND",
        "give each batch to this shell command, and go on only if it exits with 0"},
       {"upsert", "", "print inserts, updates and deletes by the view's key"},
       {"key", "COLUMN", "the same by this column; repeat it for several"},
       {"once", "", "exit when there is nothing more to print"}},
      [](const Arguments& arguments) {
        // As from an unset variable. The shell would succeed, and every change be lost.
        if (arguments.value("exec") == "") throw UsageError("option --exec needs a command");
        Tail(arguments).run();
        return kSuccess;
      }};
}

}  // namespace live_views::cli
