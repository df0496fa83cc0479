// A step is acknowledged only once the brokers have all its messages, so none is lost. After a
// failure, the steps since the last acknowledgement are sent again, in order.
#include <set>

#include "cli/client/signals.hpp"
#include "cli/client/text.hpp"
#include "connect/commands.hpp"
#include "connect/core/options.hpp"
#include "connect/core/upstream.hpp"
#include "connect/format/text.hpp"
#include "connect/kafka/avro_writer.hpp"
#include "connect/kafka/consumer.hpp"
#include "connect/kafka/registry.hpp"

namespace live_views::connect {
namespace {

/// A row of live_views.subscribe_by_key. Rows are JSON, and empty if absent.
struct Change {
  std::string_view cursor;
  std::string_view key;
  std::string_view before;
  std::string_view after;

  const char* operation() const { return before.empty() ? "c" : after.empty() ? "d" : "u"; }
};

class ChangeEncoder {
 public:
  virtual ~ChangeEncoder() = default;
  virtual std::string key(const Change& change) = 0;
  virtual std::string row(const Change& change) = 0;
  virtual std::string envelope(const Change& change) = 0;
};

class JsonEncoder final : public ChangeEncoder {
 public:
  std::string key(const Change& change) override { return std::string(change.key); }
  std::string row(const Change& change) override { return std::string(change.after); }
  std::string envelope(const Change& change) override {
    return concat("{\"before\": ", change.before.empty() ? "null" : change.before,
                  ", \"after\": ", change.after.empty() ? "null" : change.after, ", \"op\": \"",
                  change.operation(), "\", \"source\": {\"cursor\": ", json_string(change.cursor),
                  "}}");
  }
};

class AvroEncoder final : public ChangeEncoder {
 public:
  AvroEncoder(cli::Connection& db, const cli::Arguments& arguments, const std::string& view,
              const std::string& key, const std::string& topic)
      : keys_(db, view, key), rows_(db, view, std::nullopt) {
    std::string schema = rows_.schema("Value");
    if (arguments.has("envelope")) {
      schema = R"({"type":"record","name":"Envelope","fields":[{"name":"before","type":["null",)" +
               schema +
               R"(],"default":null},{"name":"after","type":["null","Value"],"default":null},)"
               R"({"name":"op","type":"string"},{"name":"source","type":{"type":"record",)"
               R"("name":"Source","fields":[{"name":"cursor","type":"string"}]}}]})";
    }
    Registry registry(arguments);
    key_prefix_ = registry.publish(topic + "-key", keys_.schema("Key"));
    value_prefix_ = registry.publish(topic + "-value", schema);
  }

  std::string key(const Change& change) override {
    std::string out = key_prefix_;
    keys_.append(out, change.key);
    return out;
  }

  std::string row(const Change& change) override {
    std::string out = value_prefix_;
    rows_.append(out, change.after);
    return out;
  }

  std::string envelope(const Change& change) override {
    std::string out = value_prefix_;
    for (std::string_view image : {change.before, change.after}) {
      append_avro_long(out, !image.empty());
      if (!image.empty()) rows_.append(out, image);
    }
    append_avro_bytes(out, change.operation());
    append_avro_bytes(out, change.cursor);
    return out;
  }

 private:
  AvroWriter keys_;
  AvroWriter rows_;
  std::string key_prefix_;
  std::string value_prefix_;
};

class KafkaSink {
 public:
  KafkaSink(cli::Connection& db, const cli::Arguments& arguments)
      : db_(db),
        view_(db.execute("SELECT $1::regclass", {arguments.operands()[0]}).text(0, 0)),
        topic_(arguments.required("topic")),
        subscription_(arguments.value("subscription").value_or("kafka:" + topic_)),
        has_envelope_(choice(arguments, "envelope", "debezium").has_value()),
        skips_large_rows_(arguments.has("skip-large-rows")),
        client_(RD_KAFKA_PRODUCER, arguments, topic_,
                {{"partitioner", "murmur2_random"},
                 {"queue.buffering.max.kbytes", "65536"},
                 {"message.timeout.ms", "60000"}},
                {{"enable.idempotence", "true"}, {"enable.gapless.guarantee", "true"}}) {
    key_ = db.execute(
                 "SELECT live_views.key_columns($1::regclass, regexp_split_to_array($2, ' *, *'))",
                 {view_, arguments.value("key")})
               .text(0, 0);
    lock();
    int partitions = client_.count_partitions();
    db.execute("SET bytea_output = hex");
    if (choice(arguments, "format", "json, avro")
            .value_or(arguments.has("registry") ? "avro" : "json") == "avro") {
      encoder_ = std::make_unique<AvroEncoder>(db, arguments, view_, key_, topic_);
    }
    subscribe(arguments, partitions);
  }

  /// Returns whether there were changes.
  bool send_batch(const char* wait) {
    bool has_changes = false;
    std::string cursor = read_batch(wait, [&](const Change& change) {
      send(change);
      has_changes = true;
    });
    while (rd_kafka_flush(client_.get(), 100) != RD_KAFKA_RESP_ERR_NO_ERROR) client_.poll(0);
    client_.poll(0);
    if (cursor != acknowledged_)
      db_.execute("SELECT live_views.acknowledge($1, $2)", {subscription_, cursor});
    acknowledged_ = cursor;
    return has_changes;
  }

  void wait_for_view() { db_.execute("SELECT live_views.wait($1::regclass)", {view_}); }

 private:
  /// A new subscription starts with the view's rows, which delete no key that the topic has.
  void subscribe(const cli::Arguments& arguments, int partitions) {
    std::optional<std::string> old_keys = choice(arguments, "old-keys", "delete, keep");
    cli::Result state =
        db_.execute("SELECT state FROM live_views.subscriptions WHERE name = $1", {subscription_});
    bool exists = state.rows() > 0;
    if (!exists && !old_keys &&
        client_.find_offsets(partitions, RD_KAFKA_OFFSET_BEGINNING) !=
            client_.find_offsets(partitions, RD_KAFKA_OFFSET_END)) {
      throw std::runtime_error(concat(
          "topic ", excerpt(topic_), " has messages, but the subscription ", excerpt(subscription_),
          " is new\nDETAIL: Consumers would keep the keys that the view no longer has.\nHINT: Give "
          "--old-keys=delete to delete those, or --old-keys=keep if the topic is shared."));
    }
    db_.execute("SELECT live_views.create_subscription($1, $2::regclass, if_not_exists => true)",
                {subscription_, view_});
    if (old_keys == "delete" && (!exists || state.at(0, 0) == "new"))
      delete_old_keys(arguments, partitions);
  }

  void delete_old_keys(const cli::Arguments& arguments, int partitions) {
    std::set<std::pair<std::string, int>> keys;  // each with its partition
    KafkaConsumer consumer(arguments, topic_);
    for (int number = 0; number < partitions; ++number)
      consumer.start(number, RD_KAFKA_OFFSET_BEGINNING);
    for (std::set<int> ended; std::ssize(ended) < partitions; consumer.poll(0)) {
      if (consumer.was_cut_off())
        consumer.fail("read " + topic_, RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN);
      for (const rd_kafka_message_t* message : consumer.receive(100)) {
        if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
          ended.insert(message->partition);
        } else if (message->err) {
          consumer.fail("read " + topic_, message->err);
        } else if (message->key && message->payload) {
          keys.emplace(key_of(*message), message->partition);
        } else {
          keys.erase({std::string(key_of(*message)), message->partition});
        }
      }
    }
    // These rows come again, after the tombstones, since nothing is acknowledged here.
    std::optional<std::string> first_cursor;
    std::string last_cursor = read_batch("0", [&](const Change& change) {
      if (!first_cursor) first_cursor = change.cursor;
      std::string key = encoder_->key(change);
      keys.erase(keys.lower_bound({key, 0}), keys.lower_bound({key, partitions}));
    });
    for (const auto& [key, partition] : keys)
      produce(key, std::nullopt, first_cursor.value_or(last_cursor), partition);
  }

  /// Returns the last cursor.
  std::string read_batch(const char* wait, const std::function<void(const Change&)>& take) {
    db_.send(
        "SELECT cursor, op, key, before, after FROM live_views.subscribe_by_key($1::regclass, $2,"
        " wait => $3, max_rows => 50000, subscription => $4)",
        {view_, key_, wait, subscription_});
    PQsetSingleRowMode(db_.get());
    std::string cursor;
    while (std::optional<cli::Result> row = db_.next_result()) {
      if (row->rows() == 0) continue;
      cursor = row->at(0, 0);
      if (!row->is_null(0, 1)) take({cursor, row->at(0, 2), row->at(0, 3), row->at(0, 4)});
    }
    return cursor;
  }

  /// Two sinks would interleave their steps.
  void lock() {
    // The session of a sink that was killed may still be waiting for changes.
    for (int attempt = 0; attempt < 100; ++attempt, cli::pause_for(cli::Milliseconds(30))) {
      cli::Result locked = db_.execute("SELECT pg_try_advisory_lock(hashtextextended($1, 0))",
                                       {"live_views.sink " + subscription_});
      if (locked.at(0, 0) == "t") return;
    }
    throw std::runtime_error("a sink is already running for the subscription " +
                             excerpt(subscription_));
  }

  void send(const Change& change) {
    std::string key = encoder_->key(change);
    bool is_sent = true;
    if (has_envelope_) {
      is_sent = produce(key, encoder_->envelope(change), change.cursor);
    } else if (!change.after.empty()) {
      is_sent = produce(key, encoder_->row(change), change.cursor);
    }
    if (!is_sent)
      cli::report("the row with the key " + excerpt(change.key) +
                  " is too large, and is sent as a deletion");
    if (change.after.empty() || !is_sent) produce(key, std::nullopt, change.cursor);
  }

  /// Returns false if the value is skipped for its size.
  bool produce(const std::string& key, std::optional<std::string> value, std::string_view cursor,
               int partition = RD_KAFKA_PARTITION_UA) {
    char* payload = value ? value->data() : nullptr;
    std::size_t size = value ? value->size() : 0;
    for (;; client_.poll(10)) {
      rd_kafka_resp_err_t code = rd_kafka_producev(
          client_.get(), RD_KAFKA_V_RKT(client_.topic()), RD_KAFKA_V_PARTITION(partition),
          RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(key.data(), key.size()),
          RD_KAFKA_V_VALUE(payload, size),
          RD_KAFKA_V_HEADER("live_views.cursor", cursor.data(), cursor.size()), RD_KAFKA_V_END);
      if (!code) return true;
      if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE && value && skips_large_rows_) return false;
      if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL)
        client_.fail("send the row with the key " + excerpt(key), code);
    }
  }

  cli::Connection& db_;
  std::string view_;
  std::string topic_;
  std::string subscription_;
  bool has_envelope_;
  bool skips_large_rows_;
  KafkaClient client_;
  std::string key_;
  std::string acknowledged_;
  std::unique_ptr<ChangeEncoder> encoder_ = std::make_unique<JsonEncoder>();
};

int run_kafka_sink(const cli::Arguments& arguments) {
  cli::Connection db(arguments);
  for (bool had_contact = false;;) {
    try {
      KafkaSink sink(db, arguments);
      had_contact = true;
      while (!arguments.has("once")) sink.send_batch("500 ms");
      sink.wait_for_view();
      while (sink.send_batch("0")) continue;
      return cli::kSuccess;
    } catch (const cli::ConnectionError& error) {
      db.recover(error);
    } catch (const UpstreamLost& error) {
      if (!had_contact) throw;
      cli::pause_for(cli::Milliseconds(1000));
      db.recover(cli::ConnectionError(error.what()));
    }
  }
}

}  // namespace

cli::Command kafka_sink_command() {
  return {
      "sink kafka",
      {"VIEW"},
      "send a view's rows, and then its changes, to a Kafka topic",
      KafkaClient::options() +
          std::vector<cli::Option>{
              {"topic", "TOPIC", "where to send them"},
              {"key", "COLUMNS", "what identifies a row, if the view does not tell"},
              {"format", "json|avro", "by default json"},
              {"envelope", "debezium", "send change events, and not only the new rows"},
              {"subscription", "NAME", "keeps the place; by default kafka:TOPIC"},
              {"old-keys", "delete|keep", "for a new subscription: keys that only the topic has"},
              {"skip-large-rows", "", "send a row beyond message.max.bytes as a deletion"},
              {"once", "", "stop when there are no more changes"}},
      run_kafka_sink};
}

}  // namespace live_views::connect
