#pragma once

#include <microhttpd.h>
#include <netdb.h>

#include <atomic>

#include "connect/webhook/credentials.hpp"
#include "connect/webhook/inbox.hpp"

namespace live_views::connect {

/// Serves HTTP, on a thread for each connection. It answers what needs no database, and passes the
/// rest to its inbox.
class Endpoint {
 public:
  explicit Endpoint(const cli::Arguments& arguments);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  /// Does nothing if it is listening.
  void listen();
  Inbox& inbox() { return inbox_; }

 private:
  struct Request;

  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* url,
                               const char* method, const char* version, const char* data,
                               std::size_t* size, void** state) noexcept;
  static void on_completion(void*, MHD_Connection*, void** state, MHD_RequestTerminationCode);

  MHD_Result advance(MHD_Connection* connection, std::string_view method, std::string_view part,
                     void*& state);
  std::optional<Answer> screen(MHD_Connection* connection, std::string_view method) const;
  Answer accept(MHD_Connection* connection, const std::shared_ptr<Request>& request);
  std::string identify(MHD_Connection* connection, std::string_view body) const;

  Credentials credentials_;
  std::unique_ptr<addrinfo, void (*)(addrinfo*)> address_;
  std::optional<std::string> id_header_;
  bool expects_json_;
  std::size_t max_bytes_;
  std::atomic<std::size_t> held_bytes_ = 0;
  Inbox inbox_;
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_{nullptr, MHD_stop_daemon};
};

}  // namespace live_views::connect
