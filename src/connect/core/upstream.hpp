#pragma once

#include <stdexcept>

namespace live_views::connect {

/// The other system could not be reached, or went away. Trying again may help.
class UpstreamLost : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

}  // namespace live_views::connect
