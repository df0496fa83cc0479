#include "subscribe/publisher.hpp"

namespace live_views::subscribe {

struct Publisher::State {};

Publisher::Publisher() = default;
Publisher::~Publisher() = default;
void Publisher::record(Relation /*view*/, const engine::RowCounts& /*changes*/) {}
void Publisher::before_commit() {}
void Publisher::after_commit() {}
void Publisher::after_abort() {}
long Publisher::between_steps() { return 1000; }

}  // namespace live_views::subscribe
