#include "subscribe/hooks.hpp"

namespace live_views::subscribe {

void install_hooks() {}
void log_rewrite(Oid /*view*/, void (*rewrite)(void*), void* argument) { rewrite(argument); }
void forget_view(Oid /*view*/) {}

}  // namespace live_views::subscribe
