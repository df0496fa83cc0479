#pragma once

#include <string>

namespace live_views::connect {

/// The client's part of an option file. The library alone would ignore `ssl-mode`, read a bare
/// switch or `ON` as off, and stop at a byte order mark, each time without a word.
struct MysqlOptionFile {
  enum class Tls { kUnstated, kDisabled, kPreferred, kRequired, kVerifyCa, kVerifyIdentity };

  /// Follows `!include` and `!includedir`.
  static MysqlOptionFile read(const std::string& path);

  Tls tls = Tls::kUnstated;
  std::string general;       // lines that the library reads well
  std::string tls_settings;  // the same for certificates and ciphers, which turn TLS on
};

}  // namespace live_views::connect
