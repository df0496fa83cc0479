#pragma once

#include <sys/types.h>

#include <string_view>

namespace live_views::connect {

/// Writes all of `bytes`, or throws.
void write_fully(int descriptor, std::string_view bytes);

/// Both its ends are closed with it.
struct Pipe {
  Pipe();
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe();

  static void close(int& end);

  int reading = -1;
  int writing = -1;
};

/// live-views-arrow, with a pipe to its standard input.
class ArrowProcess {
 public:
  explicit ArrowProcess(int output);
  ArrowProcess(const ArrowProcess&) = delete;
  ArrowProcess& operator=(const ArrowProcess&) = delete;
  ~ArrowProcess() { end(); }

  /// Returns false if the program has ended.
  bool send(std::string_view frames) const;
  /// Returns whether the program succeeded.
  bool end();

 private:
  Pipe input_;
  pid_t pid_ = 0;
};

}  // namespace live_views::connect
