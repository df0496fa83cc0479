#pragma once

// The Arrow library is large and brings its own C++ runtime, so it lives in a program of its own,
// live-views-arrow. That reads frames from standard input: each is a length in four big-endian
// bytes, and that many bytes. They are, in order:
//
//   "file" or "stream"
//   a tree of types for the row, from the root down. Each node is four frames: its name, its type,
//     its type modifier, and its number of children
//   rows, in COPY's binary form; an empty frame asks for those so far to be written
//   kArrowEnd

#include <string>
#include <string_view>

namespace live_views::connect {

constexpr const char* kArrowProgram = "live-views-arrow";
constexpr std::string_view kArrowEnd = "\xFF\xFF";

/// Beside "list" and "struct", and named as in pg_type. An enum is sent as "text".
constexpr std::string_view kArrowTypes[] = {
    "bool",    "int2", "int4",    "int8",      "oid",         "float4",   "float8",
    "numeric", "date", "time",    "timestamp", "timestamptz", "interval", "uuid",
    "bytea",   "text", "varchar", "bpchar",    "name",        "json",     "jsonb"};

inline void append_frame(std::string& out, std::string_view bytes) {
  char length[4];
  for (int i = 0; i < 4; ++i) length[i] = static_cast<char>(bytes.size() >> (24 - 8 * i));
  out.append(length, 4).append(bytes);
}

}  // namespace live_views::connect
