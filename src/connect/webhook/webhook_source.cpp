#include <microhttpd.h>
#include <netdb.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <utility>

#include "cli/client/signals.hpp"
#include "cli/client/text.hpp"
#include "connect/commands.hpp"
#include "connect/core/layout.hpp"

namespace live_views::connect {
namespace {

constexpr unsigned kMaxConnections = 128;
constexpr unsigned kIdleSeconds = 30;

std::string hmac_sha256(std::string_view key, std::string_view message) {
  std::string digest(32, '\0');
  if (!HMAC(EVP_sha256(), key.data(), key.size(),
            reinterpret_cast<const unsigned char*>(message.data()), message.size(),
            reinterpret_cast<unsigned char*>(digest.data()), nullptr)) {
    throw std::runtime_error("could not compute HMAC-SHA256");
  }
  return digest;
}

/// Takes a time that tells nothing of `secret`, not even its length.
bool equals_secret(std::string_view given, std::string_view secret) {
  std::string one = hmac_sha256("compare", given);
  std::string other = hmac_sha256("compare", secret);
  return CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

std::string webhook_secret(const cli::Arguments& arguments) {
  std::optional<std::string> path = arguments.value("secret-file");
  std::string secret(
      trim(path ? read_small_file(*path) : environment("LIVE_VIEWS_WEBHOOK_SECRET").value_or("")));
  if (secret.empty()) {
    throw cli::UsageError("a secret is needed, in --secret-file or LIVE_VIEWS_WEBHOOK_SECRET");
  }
  return secret;
}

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

struct Answer {
  unsigned status;
  std::string json;

  static Answer refusal(unsigned status, std::string_view reason) {
    return {status, "{\"error\":" + json_string(cli::printable(reason)) + "}\n"};
  }
};

/// Serves one request at a time, each in a transaction of its own.
class Webhook {
 public:
  Webhook(Source& source, const cli::Arguments& arguments, std::string secret)
      : source_(source),
        reader_(source, arguments),
        format_(RecordReader::format_option(arguments, "json, jsonl, csv, text, bytes")
                    .value_or(Format::kJson)),
        secret_(std::move(secret)),
        signature_header_(arguments.value("signature-header")),
        id_header_(arguments.value("id-header").value_or("Idempotency-Key")),
        max_bytes_(arguments.integer("max-bytes", 1 << 20, 1, 64 << 20)) {
    if (format_ == Format::kCsv && !reader_.loader()) {
      reader_.use_csv(reader_.dialect(), reader_.column_names());
    }
    reader_.ensure_table(format_);
  }

  [[noreturn]] void serve(const addrinfo& address) {
    std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon(
        MHD_start_daemon(MHD_USE_EPOLL | (address.ai_family == AF_INET6 ? MHD_USE_IPv6 : 0), 0,
                         nullptr, nullptr, &Webhook::on_request, this, MHD_OPTION_SOCK_ADDR,
                         address.ai_addr, MHD_OPTION_CONNECTION_LIMIT, kMaxConnections,
                         MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds, MHD_OPTION_NOTIFY_COMPLETED,
                         &Webhook::on_completion, nullptr, MHD_OPTION_END),
        MHD_stop_daemon);
    if (!daemon) throw std::system_error(errno, std::generic_category(), "could not listen");
    cli::report("listening on port " +
                format_number(MHD_get_daemon_info(daemon.get(), MHD_DAEMON_INFO_BIND_PORT)->port));
    for (Ticker hourly(std::chrono::hours(1));; cli::check_for_stop()) {
      if (hourly.tick()) forget_old_deliveries();
      source_.commit(0);
      MHD_run_wait(daemon.get(), 200);
      if (failure_) {
        MHD_run(daemon.get());  // sends the answer
        std::rethrow_exception(failure_);
      }
    }
  }

 private:
  static MHD_Result on_request(void* self, MHD_Connection* connection, const char*,
                               const char* method, const char*, const char* data, std::size_t* size,
                               void** body) noexcept {
    Webhook& webhook = *static_cast<Webhook*>(self);
    try {
      return webhook.advance(connection, method, {data, std::exchange(*size, 0)}, *body);
    } catch (...) {
      if (!webhook.failure_) webhook.failure_ = std::current_exception();
      return send(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "{\"error\":\"try again later\"}\n");
    }
  }

  static void on_completion(void*, MHD_Connection*, void** body, MHD_RequestTerminationCode) {
    delete static_cast<std::string*>(*body);
  }

  static MHD_Result send(MHD_Connection* connection, unsigned status, std::string_view json) {
    MHD_Response* response = MHD_create_response_from_buffer(
        json.size(), const_cast<char*>(json.data()), MHD_RESPMEM_MUST_COPY);
    if (!response) return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "application/json");
    MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
  }

  static std::string_view header(MHD_Connection* connection, const std::string& name) {
    const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name.c_str());
    return value ? trim(value) : "";
  }

  /// Called once for the headers, then for each part of the body, then at its end.
  MHD_Result advance(MHD_Connection* connection, std::string_view method, std::string_view part,
                     void*& state) {
    if (failure_) std::rethrow_exception(failure_);
    std::optional<Answer> answer;
    if (auto* body = static_cast<std::string*>(state); !body) {
      answer = screen(connection, method);
      state = new std::string;
    } else if (part.empty()) {
      answer = accept(connection, *body);
    } else if (body->append(part).size() > max_bytes_) {
      return MHD_NO;  // No answer can be sent while a body of unstated length still arrives.
    }
    return answer ? send(connection, answer->status, answer->json) : MHD_YES;
  }

  std::optional<Answer> screen(MHD_Connection* connection, std::string_view method) const {
    if (method != "POST") return Answer::refusal(MHD_HTTP_METHOD_NOT_ALLOWED, "use POST");
    if (!signature_header_) {
      std::string_view credentials = header(connection, "Authorization");
      if (to_lower(credentials.substr(0, 7)) != "bearer " ||
          !equals_secret(trim(credentials.substr(7)), secret_)) {
        return Answer::refusal(MHD_HTTP_UNAUTHORIZED, "the bearer token is missing or wrong");
      }
    }
    if (parse_number<std::size_t>(header(connection, "Content-Length")) > max_bytes_) {
      return Answer::refusal(MHD_HTTP_CONTENT_TOO_LARGE,
                             "the body is larger than " + format_number(max_bytes_) + " bytes");
    }
    if (auto coding = header(connection, "Content-Encoding");
        !coding.empty() && coding != "identity") {
      return Answer::refusal(MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "the body must not be compressed");
    }
    return std::nullopt;
  }

  bool is_signed(MHD_Connection* connection, std::string_view body) const {
    std::string_view signature = header(connection, *signature_header_);
    if (signature.starts_with("sha256=")) signature.remove_prefix(7);
    std::string expected = hmac_sha256(secret_, body);
    return equals_secret(to_lower(signature), to_hex(expected)) ||
           equals_secret(signature, to_base64(expected));
  }

  Answer accept(MHD_Connection* connection, std::string_view body) {
    if (signature_header_ && !is_signed(connection, body)) {
      return Answer::refusal(MHD_HTTP_UNAUTHORIZED, "the signature is missing or wrong");
    }
    std::string_view id = header(connection, id_header_);
    if (!id.empty() && !note_delivery(id)) {
      source_.roll_back();
      return {MHD_HTTP_OK, "{\"repeated\":true}\n"};
    }
    Loader& loader = *reader_.loader();
    try {
      load(body);
      loader.flush();
    } catch (const RecordRefused& error) {
      source_.roll_back();
      return Answer::refusal(MHD_HTTP_BAD_REQUEST, error.what());
    }
    Loader::Counts counts = loader.counts;
    auto requests = source_.positions().find("requests");
    source_.set_position("requests",
                         {requests == source_.positions().end() ? 1 : requests->second.offset + 1});
    source_.commit(0);
    return {MHD_HTTP_OK, concat("{\"rows\":", format_number(counts.rows),
                                ",\"rejected\":", format_number(counts.rejected), "}\n")};
  }

  void load(std::string_view body) {
    Message message{"request", 1, body, {}};
    if (format_ == Format::kBytes) return reader_.load(format_, body, message);
    std::optional<Layout> layout;
    try {
      layout = Layout::detect(body, true, "", format_, reader_);
    } catch (const BadRecord& error) {
      return reader_.reject(message, error.what());
    }
    if (!layout) return;
    layout->prepare(reader_);
    const char* counted = body.data();
    for (body.remove_prefix(layout->start()); auto cut = layout->cut(body, true);) {
      message.position += layout->count_lines({counted, cut->record.data()});
      counted = cut->record.data();
      message.raw = cut->record;
      if (cut->is_data) reader_.load(format_, cut->record, message);
      body.remove_prefix(cut->length);
    }
  }

  /// Returns whether the delivery is new.
  bool note_delivery(std::string_view id) {
    return source_.transaction()
               .execute(
                   "INSERT INTO live_views.source_deliveries VALUES ($1::oid, $2, sha256($3))"
                   " ON CONFLICT DO NOTHING RETURNING true",
                   {reader_.loader()->table().oid, source_.name(), to_bytea(id)})
               .rows() > 0;
  }

  void forget_old_deliveries() {
    source_.transaction().execute(
        "DELETE FROM live_views.source_deliveries"
        " WHERE target = $1::oid AND name = $2 AND received_at < now() - interval '7 days'",
        {reader_.loader()->table().oid, source_.name()});
  }

  Source& source_;
  RecordReader reader_;
  Format format_;
  std::string secret_;
  std::optional<std::string> signature_header_;
  std::string id_header_;
  std::size_t max_bytes_;
  std::exception_ptr failure_;
};

int run_webhook_source(const cli::Arguments& arguments) {
  std::string secret = webhook_secret(arguments);
  auto address = resolve_listening_address(arguments.value("listen").value_or("8080"));
  return run_source(arguments, {"webhook", "webhook", "line", "requests"},
                    [&](Source& source) { Webhook(source, arguments, secret).serve(*address); });
}

}  // namespace

cli::Command webhook_source_command() {
  return {"source webhook",
          {},
          "load the bodies of HTTP requests",
          std::vector<cli::Option>{
              {"listen", "[ADDRESS:]PORT", "where to listen; by default 127.0.0.1:8080"},
              {"secret-file", "FILE", "holds the secret; or set LIVE_VIEWS_WEBHOOK_SECRET"},
              {"signature-header", "NAME", "carries the body's HMAC-SHA256, in place of a token"},
              {"id-header", "NAME", "identifies a repeated delivery; by default Idempotency-Key"},
              {"max-bytes", "N", "the largest body; by default 1048576"},
              {"format", "json|csv|text|bytes", "of the bodies; by default json"},
              {"no-header", "", "CSV has the table's columns in order, and no header"}} +
              RecordReader::options(),
          run_webhook_source};
}

}  // namespace live_views::connect
