#include "connect/http/http_client.hpp"

#include <curl/curl.h>

#include "cli/client/errors.hpp"
#include "cli/client/signals.hpp"
#include "connect/core/upstream.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

constexpr std::size_t kMaxResponseBytes = 64 << 20;

struct Transfer {
  CURL* curl;
  const HttpRequest& request;
  HttpResponse response;
  std::exception_ptr failure;

  static std::size_t receive(char* data, std::size_t, std::size_t size, void* self) noexcept {
    Transfer& transfer = *static_cast<Transfer*>(self);
    try {
      curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
      if (transfer.request.sink && transfer.response.status == 200) {
        transfer.request.sink({data, size});
      } else if (transfer.response.body.append(data, size).size() > kMaxResponseBytes) {
        throw std::runtime_error("the answer from " + transfer.request.url +
                                 " is larger than 64 MB");
      }
      return size;
    } catch (...) {
      transfer.failure = std::current_exception();
      return 0;
    }
  }
};

int is_transfer_cancelled(void*, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return cli::stop_requested();
}

}  // namespace

HttpClient::HttpClient() : curl_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  if (!curl) throw std::bad_alloc();
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 30L);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_transfer_cancelled);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::receive);
}

void HttpClient::set_credentials(const std::string& credentials) {
  curl_easy_setopt(curl_.get(), CURLOPT_USERPWD, credentials.c_str());
}

void HttpClient::sign_for_aws(const std::string& region, const std::string& service) {
  curl_easy_setopt(curl_.get(), CURLOPT_AWS_SIGV4,
                   concat("aws:amz:", region, ":", service).c_str());
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  constexpr cli::Milliseconds kLastPause(800);
  for (cli::Milliseconds pause(100);; pause *= 2) {
    HttpResponse response = send_once(request);
    long status = response.status;
    bool is_slow_request =
        status == 400 && response.body.find("<Code>RequestTimeout<") != std::string::npos;
    if (status < 500 && status != 429 && status != 408 && !is_slow_request) return response;
    if (pause > kLastPause)
      throw UpstreamLost(concat(request.url, " answered with status ", format_number(status)));
    cli::pause_for(pause);
  }
}

HttpResponse HttpClient::send_once(const HttpRequest& request) {
  CURL* curl = curl_.get();
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  for (const std::string& header : request.headers) {
    if (header.find_first_of("\r\n") != header.npos) {
      throw std::runtime_error("an HTTP header cannot have a line end");
    }
    headers.reset(curl_slist_append(headers.release(), header.c_str()));
  }
  Transfer transfer{curl, request, {}, {}};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
  if (!request.body.empty()) curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, request.body.c_str());
  CURLcode code = curl_easy_perform(curl);
  cli::check_for_stop();
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK) {
    throw UpstreamLost(concat("could not fetch ", request.url, ": ", curl_easy_strerror(code)));
  }
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  return std::move(transfer.response);
}

std::string percent_encode(std::string_view text) {
  if (text.empty()) return "";
  std::unique_ptr<char, void (*)(void*)> encoded(
      curl_easy_escape(nullptr, text.data(), text.size()), curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

std::string base_url(const std::string& option, std::string url) {
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    throw cli::UsageError("--" + option + " takes a URL that starts with http:// or https://");
  }
  if (url.find('@') != url.npos) {
    throw cli::UsageError("--" + option + " must not have credentials, which any user could see");
  }
  while (url.ends_with('/')) url.pop_back();
  return url;
}

}  // namespace live_views::connect
