#pragma once

#include "command/utility.hpp"

namespace live_views::command {

/// Runs CREATE VIEW, or what the parser has made of CREATE OR REPLACE LIVE VIEW. May raise.
void create_view(const Utility& utility);

}  // namespace live_views::command
