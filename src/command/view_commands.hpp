#pragma once

// Each runs a command, whether or not it turns out to concern a live view. These may raise.

#include "command/utility.hpp"

namespace live_views::command {

void create_table_as(const Utility& utility);
void create_table(const Utility& utility);
void refresh(const Utility& utility);
void alter_table(const Utility& utility);
void explain(const Utility& utility);
void copy(const Utility& utility);

/// A command that says LIVE VIEW must name live views.
void check_targets_of_live_spelling(const Utility& utility);

/// Creates a live view from a command that has been analyzed.
void create_live_view(const Utility& utility, CreateTableAsStmt* statement);

}  // namespace live_views::command
