#pragma once

#include "connect/mysql/binlog.hpp"
#include "connect/mysql/schema.hpp"

namespace live_views::connect {

/// Whether a logged statement may change the table's rows or columns. In doubt, it may. Text that
/// is not ASCII is converted by `server`.
bool may_change(const BinlogEvent& statement, const MysqlTable& table, MysqlConnection& server);

}  // namespace live_views::connect
