#include "cli/client/signals.hpp"
#include "connect/commands.hpp"
#include "connect/core/layout.hpp"
#include "connect/webhook/endpoint.hpp"

namespace live_views::connect {
namespace {

/// Loads one delivery at a time, each in a transaction of its own.
class Webhook {
 public:
  Webhook(Source& source, const cli::Arguments& arguments)
      : source_(source),
        reader_(source, arguments),
        format_(RecordReader::format_option(arguments, "json, jsonl, csv, text, bytes")
                    .value_or(Format::kJson)) {
    if (format_ == Format::kCsv && !reader_.loader()) {
      reader_.use_csv(reader_.dialect(), reader_.column_names());
    }
    reader_.ensure_table(format_);
  }

  [[noreturn]] void serve(Endpoint& endpoint) {
    endpoint.listen();
    for (Ticker hourly(std::chrono::hours(1));; cli::check_for_stop()) {
      if (hourly.tick()) forget_old_deliveries();
      source_.commit(0);
      if (std::shared_ptr<Delivery> delivery = endpoint.inbox().take())
        endpoint.inbox().answer(accept(*delivery));
    }
  }

 private:
  Answer accept(Delivery& delivery) {
    auto requests = source_.positions().find("requests");
    std::int64_t accepted = requests == source_.positions().end() ? 0 : requests->second.offset;
    // The connection may have been lost after the commit, and before its answer.
    if (delivery.number == accepted || (!delivery.id.empty() && !note_delivery(delivery.id))) {
      source_.roll_back();
      return {MHD_HTTP_OK, "{\"repeated\":true}\n"};
    }
    Loader& loader = *reader_.loader();
    try {
      load(delivery);
      loader.flush();
    } catch (const RecordRefused& error) {
      source_.roll_back();
      return Answer::refusal(MHD_HTTP_BAD_REQUEST, error.what());
    }
    Loader::Counts counts = loader.counts;
    delivery.number = accepted + 1;
    source_.set_position("requests", {accepted + 1});
    source_.commit(0);
    return {MHD_HTTP_OK, concat("{\"rows\":", format_number(counts.rows),
                                ",\"rejected\":", format_number(counts.rejected), "}\n")};
  }

  void load(const Delivery& delivery) {
    std::string_view body = delivery.body;
    Message message{"request", 1, body, {}};
    for (const auto& [column, value] : delivery.headers) {
      if (reader_.loader()->table().has(column))
        message.extras.push_back({column, value, Kind::kCell});
    }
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
};

int run_webhook_source(const cli::Arguments& arguments) {
  Endpoint endpoint(arguments);
  return run_source(arguments, {"webhook", "webhook", "line", "requests"}, [&](Source& source) {
    try {
      Webhook(source, arguments).serve(endpoint);
    } catch (...) {
      endpoint.inbox().put_back();
      throw;
    }
  });
}

}  // namespace

cli::Command webhook_source_command() {
  return {"source webhook",
          {},
          "load the bodies of HTTP requests",
          std::vector<cli::Option>{
              {"listen", "[ADDRESS:]PORT", "where to listen; by default 127.0.0.1:8080"},
              {"secret-file", "FILE", "holds the secret; or set LIVE_VIEWS_WEBHOOK_SECRET"},
              {"signature-header", "NAME", "carries an HMAC-SHA256, in place of a token"},
              {"id-header", "NAME", "identifies a repeated delivery; by default Idempotency-Key"},
              {"max-bytes", "N", "the largest body; by default 25 MB"},
              {"format", "json|csv|text|bytes", "of the bodies; by default json"},
              {"no-header", "", "CSV has the table's columns in order, and no header"}} +
              RecordReader::options(),
          run_webhook_source};
}

}  // namespace live_views::connect
