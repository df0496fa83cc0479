#pragma once

#include "connect/arrow/protocol.hpp"

namespace live_views::connect {

/// `format` is "file", "stream" or "parquet".
void write_rows(FrameReader& frames, const std::string& format);
[[noreturn]] void read_files(FrameReader& frames);

}  // namespace live_views::connect
