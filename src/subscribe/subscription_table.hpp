#pragma once

// The table live_views.subscription_places. All of these may raise.

#include <optional>

#include "subscribe/cursor.hpp"

namespace live_views::subscribe {

inline constexpr const char* kSubscriptionTable = "subscription_places";

/// How far a named subscription has been acknowledged.
struct Subscription {
  const char* name;
  Cursor cursor;
  Oid owner;
  /// The view's rows as of the cursor have yet to be acknowledged.
  bool snapshot_due;
  ItemPointerData row;
};

/// These see all that is committed.
List* all_subscriptions();
std::optional<Subscription> find_subscription(const char* name);

/// Raises unless the subscription is the caller's, and was made in this database.
void check_is_own(const Subscription& subscription);
/// Also raises if there is none.
Subscription own_subscription(const char* name);
[[noreturn]] void raise_no_subscription(const char* name);
[[noreturn]] void raise_not_owner(const char* name);

/// Keeps others from changing a subscription until this transaction ends. Its view is locked first.
void lock_subscription(const char* name);
/// These need that lock.
void insert_subscription(const Subscription& subscription);
void delete_subscription(const Subscription& subscription);

/// The caller has locked the view exclusively.
void delete_subscriptions(StreamId stream);

}  // namespace live_views::subscribe
