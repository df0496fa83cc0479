#include "connect/webhook/inbox.hpp"

#include "cli/client/text.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {

Answer Answer::refusal(unsigned status, std::string_view reason) {
  return {status, "{\"error\":" + json_string(cli::printable(reason)) + "}\n"};
}

Answer Inbox::submit(const std::shared_ptr<Delivery>& delivery,
                     std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  waiting_.push_back(delivery);
  arrived_.notify_one();
  auto has_ended = [&] { return delivery->answer || is_closed_; };
  if (!answered_.wait_for(lock, patience, has_ended) && delivery->id.empty()) {
    // While it may commit, a repeat could not be told from it.
    answered_.wait(
        lock, [&] { return has_ended() || !is_oldest_taken_ || waiting_.front() != delivery; });
    std::erase(waiting_, delivery);
  }
  delivery->is_awaited = false;
  return delivery->answer.value_or(Answer::try_later());
}

std::shared_ptr<Delivery> Inbox::take() {
  std::unique_lock lock(mutex_);
  is_oldest_taken_ =
      arrived_.wait_for(lock, std::chrono::milliseconds(200), [&] { return !waiting_.empty(); });
  return is_oldest_taken_ ? waiting_.front() : nullptr;
}

void Inbox::answer(Answer answer) {
  std::lock_guard lock(mutex_);
  if (const Delivery& oldest = *waiting_.front(); !oldest.is_awaited && answer.status != 200) {
    cli::report(concat("the delivery ", excerpt(oldest.id),
                       " was kept, but cannot be loaded\nDETAIL: ", trim(answer.body)));
  }
  waiting_.front()->answer = std::move(answer);
  waiting_.pop_front();
  is_oldest_taken_ = false;
  answered_.notify_all();
}

void Inbox::put_back() {
  std::lock_guard lock(mutex_);
  is_oldest_taken_ = false;
  answered_.notify_all();
}

void Inbox::close() {
  std::lock_guard lock(mutex_);
  is_closed_ = true;
  answered_.notify_all();
}

}  // namespace live_views::connect
