#pragma once

#include <string>
#include <string_view>

namespace live_views::connect {

/// Converts to UTF-8 from an encoding that iconv knows.
class Transcoder {
 public:
  explicit Transcoder(const std::string& encoding);
  Transcoder(const Transcoder&) = delete;
  Transcoder& operator=(const Transcoder&) = delete;
  ~Transcoder();

  /// Valid until the next call. Throws BadRecord.
  std::string_view convert(std::string_view text);

 private:
  std::string encoding_;
  void* converter_;
  std::string buffer_;
};

}  // namespace live_views::connect
