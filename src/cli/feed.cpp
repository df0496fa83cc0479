#include "cli/feed.hpp"

#include <unistd.h>

#include <array>
#include <clocale>
#include <cstring>
#include <utility>

#include "cli/client/text.hpp"
#include "cli/screen.hpp"

namespace live_views::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Milliseconds kPauseAfterFailure(500);
/// How often the screen is drawn while nothing arrives, for what changes with time alone.
constexpr Milliseconds kIdleRedraw(250);

/// Widths of characters come from the locale. Where none is chosen, the terminal is taken for
/// UTF-8.
void choose_character_set(bool for_terminal) {
  const char* chosen = for_terminal ? std::setlocale(LC_CTYPE, "") : nullptr;
  if (chosen == nullptr || std::strcmp(chosen, "C") == 0) std::setlocale(LC_CTYPE, "C.UTF-8");
}

class Display {
 public:
  Display(Feed& feed, const Arguments& arguments, Milliseconds default_interval)
      : feed_(feed),
        interval_(arguments.integer("interval", default_interval.count(), 0, 3'600'000)),
        once_(arguments.has("once")),
        connection_(arguments) {}

  void run() {
    bool changed = update();
    while (once_ && !changed) {
      idle(interval_);
      changed = update();
    }
    choose_character_set(true);
    if (!once_) screen_ = Screen::open();
    if (!screen_) choose_character_set(false);
    while (true) {
      if (changed && !screen_)
        print(as_plain_text(feed_.page(0, feed_.rows())) + (once_ ? "" : "\n"));
      if (once_) return;
      idle(trouble_.empty() ? interval_ : kPauseAfterFailure);
      changed = try_to_update();
    }
  }

 private:
  bool update() {
    feed_.ask(connection_);
    for (auto drawn = Clock::now(); !connection_.has_result();) {
      // A large answer arrives in many pieces, and is not worth a drawing for each.
      const bool is_due = Clock::now() - drawn >= kIdleRedraw;
      if (is_due) drawn = Clock::now();
      attend(PQsocket(connection_.get()), kIdleRedraw, is_due);
    }
    return feed_.take(connection_.finish());
  }

  bool try_to_update() {
    try {
      if (std::exchange(is_lost_, false)) connection_.reconnect();
      const bool changed = update();
      trouble_.clear();
      return changed;
    } catch (const ConnectionError& error) {
      is_lost_ = true;
      note_trouble(std::string("connection lost, trying again: ") + error.what());
    } catch (const DatabaseError& error) {
      if (!error.is_cursor_lost()) note_trouble(error.what());
    }
    feed_.start_over();
    return false;
  }

  void note_trouble(const std::string& message) {
    const std::string line = message.substr(0, message.find('\n'));
    if (!screen_ && line != trouble_) report(message);
    trouble_ = line;
  }

  void idle(Milliseconds time) {
    const auto end = Clock::now() + time;
    do {
      attend(-1, std::min(kIdleRedraw, std::chrono::ceil<Milliseconds>(end - Clock::now())), true);
    } while (Clock::now() < end);
  }

  /// Waits for a socket, and serves the user meanwhile.
  void attend(int socket, Milliseconds timeout, bool draw_first) {
    if (screen_ && draw_first) screen_->draw(feed_, trouble_);
    std::array<pollfd, 2> files = {{{socket, POLLIN, 0}, {screen_ ? STDIN_FILENO : -1, POLLIN, 0}}};
    wait_for(files, timeout);
    if ((files[1].revents & (POLLHUP | POLLERR)) != 0) throw Stopped();
    // A resize comes as a signal, which leaves no file ready.
    if (screen_ && screen_->read_keys()) screen_->draw(feed_, trouble_);
  }

  Feed& feed_;
  Milliseconds interval_;
  bool once_;
  Connection connection_;
  std::unique_ptr<Screen> screen_;
  bool is_lost_ = false;
  std::string trouble_;
};

}  // namespace

std::vector<Option> feed_options(Milliseconds default_interval) {
  return {{"interval", "MS",
           "the pause between updates (default " + std::to_string(default_interval.count()) + ")"},
          {"once", "", "print the table once, and exit"}};
}

int show_feed(Feed& feed, const Arguments& arguments, Milliseconds default_interval) {
  Display(feed, arguments, default_interval).run();
  return kSuccess;
}

}  // namespace live_views::cli
