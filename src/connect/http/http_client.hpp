#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace live_views::connect {

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers = {};
  std::string body = {};  // makes it a POST
  /// Takes the body of a successful response, which is otherwise returned.
  std::function<void(std::string_view)> sink = {};
};

struct HttpResponse {
  long status = 0;
  std::string body;
};

/// libcurl, on a connection that is kept. Redirections are not followed.
class HttpClient {
 public:
  HttpClient();

  /// "user:password", for basic authentication or for `sign_for_aws`.
  void set_credentials(const std::string& credentials);
  void sign_for_aws(const std::string& region, const std::string& service);

  /// Throws UpstreamLost if the server cannot be reached, or asks us to try again several times.
  HttpResponse send(const HttpRequest& request);

 private:
  HttpResponse send_once(const HttpRequest& request);

  std::unique_ptr<void, void (*)(void*)> curl_;
};

std::string percent_encode(std::string_view text);

/// The option's URL without a final slash. Refuses one that has a password.
std::string base_url(const std::string& option, std::string url);

}  // namespace live_views::connect
