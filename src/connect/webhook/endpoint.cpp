#include "connect/webhook/endpoint.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

#include "cli/client/errors.hpp"
#include "cli/client/text.hpp"
#include "connect/format/json.hpp"

namespace live_views::connect {
namespace {

constexpr unsigned kMaxConnections = 128;
constexpr unsigned kIdleSeconds = 30;
constexpr std::size_t kMaxHeldBytes = 256 << 20;
/// GitHub sends up to 25 MB, waits for 10 seconds, and does not try again.
constexpr std::size_t kDefaultMaxBytes = 25 << 20;
constexpr std::chrono::seconds kPatience(9);

std::unique_ptr<addrinfo, void (*)(addrinfo*)> resolve_listening_address(const std::string& text) {
  std::size_t colon = text.rfind(':');
  std::string host = colon == text.npos || colon == 0 ? "127.0.0.1" : text.substr(0, colon);
  std::string port = text.substr(colon + 1);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (!parse_number<std::uint16_t>(port) ||
      getaddrinfo(host.c_str(), port.c_str(), &hints, &found) != 0) {
    throw cli::UsageError("--listen takes PORT or ADDRESS:PORT, not " + excerpt(text));
  }
  return {found, freeaddrinfo};
}

std::string_view request_value(MHD_Connection* connection, MHD_ValueKind kind,
                               const std::string& name) {
  const char* value = MHD_lookup_connection_value(connection, kind, name.c_str());
  return value ? trim(value) : "";
}

std::string_view header_of(MHD_Connection* connection, const std::string& name) {
  return request_value(connection, MHD_HEADER_KIND, name);
}

/// Those that start with "X-", by names such as _x_github_event.
std::map<std::string, std::string> extension_headers(MHD_Connection* connection) {
  std::map<std::string, std::string> headers;
  MHD_get_connection_values(
      connection, MHD_HEADER_KIND,
      [](void* found, MHD_ValueKind, const char* name, const char* value) noexcept {
        std::string column = '_' + to_lower(name);
        std::ranges::replace(column, '-', '_');
        if (column.starts_with("_x_") && value)
          static_cast<decltype(headers)*>(found)->emplace(column, value);
        return MHD_YES;
      },
      &headers);
  return headers;
}

/// A member of a body that is one JSON object, or nothing.
std::string member_of(std::string_view body, std::string_view name) {
  try {
    JsonReader reader;
    const Field* field = find_field(reader.read_object(body), name);
    return std::string(field && field->kind == Kind::kString ? field->text : "");
  } catch (const BadRecord&) {
    return "";
  }
}

MHD_Result send_answer(MHD_Connection* connection, const Answer& answer) {
  MHD_Response* response = MHD_create_response_from_buffer(
      answer.body.size(), const_cast<char*>(answer.body.data()), MHD_RESPMEM_MUST_COPY);
  if (!response) return MHD_NO;
  MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, answer.content_type);
  MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
  // Some senders give the password of their URL only when they are asked.
  if (answer.status == MHD_HTTP_UNAUTHORIZED)
    MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE,
                            "Basic realm=\"live-views\"");
  MHD_Result result = MHD_queue_response(connection, answer.status, response);
  MHD_destroy_response(response);
  return result;
}

}  // namespace

/// Counts towards the endpoint's memory, while it arrives and while it waits.
struct Endpoint::Request : Delivery {
  explicit Request(std::atomic<std::size_t>& total) : total(total) { hold(4096); }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request() { total -= held; }

  bool hold(std::size_t bytes) {
    held += bytes;
    return (total += bytes) <= kMaxHeldBytes;
  }

  std::atomic<std::size_t>& total;
  std::size_t held = 0;
};

Endpoint::Endpoint(const cli::Arguments& arguments)
    : credentials_(arguments),
      address_(resolve_listening_address(arguments.value("listen").value_or("8080"))),
      id_header_(arguments.value("id-header")),
      expects_json_(to_lower(arguments.value("format").value_or("json")).starts_with("json")),
      max_bytes_(arguments.integer("max-bytes", kDefaultMaxBytes, 1, 64 << 20)) {}

Endpoint::~Endpoint() { inbox_.close(); }

void Endpoint::listen() {
  if (daemon_) return;
  daemon_.reset(MHD_start_daemon(
      MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
          (address_->ai_family == AF_INET6 ? MHD_USE_IPv6 : 0),
      0, nullptr, nullptr, &Endpoint::on_request, this, MHD_OPTION_SOCK_ADDR, address_->ai_addr,
      MHD_OPTION_CONNECTION_LIMIT, kMaxConnections, MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds,
      MHD_OPTION_NOTIFY_COMPLETED, &Endpoint::on_completion, nullptr, MHD_OPTION_END));
  if (!daemon_) throw std::system_error(errno, std::generic_category(), "could not listen");
  cli::report("listening on port " +
              format_number(MHD_get_daemon_info(daemon_.get(), MHD_DAEMON_INFO_BIND_PORT)->port));
}

MHD_Result Endpoint::on_request(void* self, MHD_Connection* connection, const char*,
                                const char* method, const char*, const char* data,
                                std::size_t* size, void** state) noexcept {
  try {
    return static_cast<Endpoint*>(self)->advance(connection, method,
                                                 {data, std::exchange(*size, 0)}, *state);
  } catch (const std::exception& error) {
    cli::report(concat("could not serve a request: ", error.what()));
    return MHD_NO;
  }
}

void Endpoint::on_completion(void*, MHD_Connection*, void** state, MHD_RequestTerminationCode) {
  delete static_cast<std::shared_ptr<Request>*>(*state);
}

/// Called once for the headers, then for each part of the body, then at its end.
MHD_Result Endpoint::advance(MHD_Connection* connection, std::string_view method,
                             std::string_view part, void*& state) {
  std::optional<Answer> answer;
  if (auto* request = static_cast<std::shared_ptr<Request>*>(state); !request) {
    answer = screen(connection, method);
    state = new std::shared_ptr(std::make_shared<Request>(held_bytes_));
  } else if (part.empty()) {
    answer = accept(connection, *request);
  } else if (!(*request)->hold(part.size()) || (*request)->body.append(part).size() > max_bytes_) {
    return MHD_NO;  // No answer can be sent while a body still arrives.
  }
  return answer ? send_answer(connection, *answer) : MHD_YES;
}

std::optional<Answer> Endpoint::screen(MHD_Connection* connection, std::string_view method) const {
  auto parameter = [&](const char* name) {
    return request_value(connection, MHD_GET_ARGUMENT_KIND, name);
  };
  // Meta's check of a new endpoint.
  if (method == "GET" && parameter("hub.mode") == "subscribe") {
    if (!credentials_.is_secret(parameter("hub.verify_token")))
      return Answer::refusal(MHD_HTTP_UNAUTHORIZED, "hub.verify_token is missing or wrong");
    return Answer{MHD_HTTP_OK, std::string(parameter("hub.challenge")), "text/plain"};
  }
  if (method != "POST") return Answer::refusal(MHD_HTTP_METHOD_NOT_ALLOWED, "use POST");
  if (credentials_.signature_header().empty() &&
      !credentials_.authorizes(header_of(connection, "Authorization"))) {
    return Answer::refusal(MHD_HTTP_UNAUTHORIZED, "the token or password is missing or wrong");
  }
  std::size_t length =
      parse_number<std::size_t>(header_of(connection, "Content-Length")).value_or(0);
  if (length > max_bytes_) {
    return Answer::refusal(MHD_HTTP_CONTENT_TOO_LARGE,
                           "the body is larger than " + format_number(max_bytes_) + " bytes");
  }
  if (auto coding = header_of(connection, "Content-Encoding");
      !coding.empty() && coding != "identity") {
    return Answer::refusal(MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "the body must not be compressed");
  }
  if (held_bytes_ + length > kMaxHeldBytes) return Answer::try_later();
  return std::nullopt;
}

Answer Endpoint::accept(MHD_Connection* connection, const std::shared_ptr<Request>& request) {
  std::string& body = request->body;
  if (!credentials_.signature_header().empty()) {
    auto header = [&](const std::string& name) { return header_of(connection, name); };
    if (auto cause = credentials_.check_signature(header, body))
      return Answer::refusal(MHD_HTTP_UNAUTHORIZED, *cause);
  }
  // GitHub's default is to send its JSON as a field of a form.
  if (constexpr std::string_view kField = "payload="; expects_json_ && body.starts_with(kField))
    body = percent_decode(std::string_view(body).substr(kField.size()), true);
  // Slack's check of a new endpoint.
  if (constexpr const char* kCheck = "url_verification";
      body.find(kCheck) != body.npos && member_of(body, "type") == kCheck) {
    if (std::string challenge = member_of(body, "challenge"); !challenge.empty())
      return {MHD_HTTP_OK, "{\"challenge\":" + json_string(challenge) + "}\n"};
  }
  request->id = identify(connection, body);
  request->headers = extension_headers(connection);
  return inbox_.submit(request, kPatience);
}

std::string Endpoint::identify(MHD_Connection* connection, std::string_view body) const {
  if (id_header_) return std::string(header_of(connection, *id_header_));
  if (credentials_.signature_header() == kStripeSignature) return member_of(body, "id");
  if (credentials_.signature_header() == kSlackSignature) return member_of(body, "event_id");
  std::string_view id = header_of(connection, "Idempotency-Key");
  return std::string(id.empty() ? header_of(connection, "X-GitHub-Delivery") : id);
}

}  // namespace live_views::connect
