#pragma once

// The settings that change what expressions return are saved with each view, as `name=value` lines
// in its security label. A label is transactional, goes with its object, and is carried by pg_dump
// and pg_upgrade. All of these may raise.

#include "pg/postgres.hpp"

namespace live_views::catalog {

/// Called once, when the library is loaded.
void install_label_provider();

void save_current_settings(Oid view);
void forget_settings(Oid view);
const char* saved_settings(Oid view);

/// The label also says whether the view is paused.
bool is_paused(Oid view);
void set_paused(Oid view, bool paused);

/// Moves at each `note_refresh`, which tells the worker that the stored rows are not the ones it
/// knows. A REFRESH CONCURRENTLY leaves no other trace.
TransactionId refresh_version(Oid view);
void note_refresh(Oid view);

inline constexpr const char* kSearchPath = "pg_catalog, pg_temp";

/// They hold until the current nesting level of settings ends.
void apply_settings(const char* settings);
void apply_setting(const char* name, const char* value);

/// What `leave_owner` restores. An error restores it too, when its (sub)transaction aborts.
struct Caller {
  Oid user;
  int security_flags;
  int settings_level;
};

/// Acts as a view's owner, in a security-restricted operation, with the view's settings and a
/// search path that no one else can put objects into.
Caller become_owner(Oid owner, const char* settings);
Caller become_owner(Relation view);
void leave_owner(const Caller& caller);

}  // namespace live_views::catalog
