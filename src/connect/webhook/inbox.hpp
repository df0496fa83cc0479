#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace live_views::connect {

struct Answer {
  unsigned status;
  std::string body;
  const char* content_type = "application/json";

  static Answer refusal(unsigned status, std::string_view reason);
  static Answer try_later() { return refusal(503, "try again later"); }
};

/// A request whose sender has shown the secret.
struct Delivery {
  std::string body;
  std::string id;                              // the same in a repeat, or empty
  std::map<std::string, std::string> headers;  // those that columns may take, by the column's name
  /// Its place among the source's requests, once a commit has been tried.
  std::optional<std::int64_t> number;
  std::optional<Answer> answer;
  bool is_awaited = true;  // by its sender
};

/// Takes deliveries from the threads that serve HTTP to the one that loads them. It outlasts the
/// connection to PostgreSQL.
class Inbox {
 public:
  /// Waits for the answer. A delivery that is not loaded in time is answered with 503. It stays if
  /// it has an id, since then a repeat does no harm, and some senders never send one.
  Answer submit(const std::shared_ptr<Delivery>& delivery, std::chrono::milliseconds patience);

  /// The oldest delivery, or null if none comes soon. It stays the oldest until it is answered.
  std::shared_ptr<Delivery> take();
  void answer(Answer answer);
  /// The oldest delivery was not loaded, and waits again.
  void put_back();
  /// Nothing more will be taken.
  void close();

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::condition_variable answered_;
  std::deque<std::shared_ptr<Delivery>> waiting_;
  bool is_oldest_taken_ = false;
  bool is_closed_ = false;
};

}  // namespace live_views::connect
