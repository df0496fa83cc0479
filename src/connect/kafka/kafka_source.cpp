// The source reads every partition itself and joins no consumer group, since its offsets must
// commit with its rows.
#include <algorithm>
#include <array>

#include "connect/commands.hpp"
#include "connect/core/record_reader.hpp"
#include "connect/kafka/client.hpp"
#include "connect/kafka/registry.hpp"

namespace live_views::connect {
namespace {

using KafkaMessage = std::unique_ptr<rd_kafka_message_t, void (*)(rd_kafka_message_t*)>;

/// Loads one message at a time.
class MessageLoader {
 public:
  MessageLoader(Source& source, const cli::Arguments& arguments)
      : reader_(source, arguments),
        format_(RecordReader::format_option(arguments, "json, csv, text, bytes, avro")
                    .value_or(arguments.has("registry") ? Format::kAvro : Format::kJson)) {
    if (format_ == Format::kAvro) {
      registry_.emplace(arguments);
    } else if (format_ == Format::kCsv) {
      CsvDialect dialect = reader_.dialect();
      if (!dialect.delimiter) dialect.delimiter = ',';
      reader_.use_csv(dialect, reader_.column_names());
    } else {
      reader_.ensure_table(format_);
    }
  }

  void load(const rd_kafka_message_t& received, const std::string& stream) {
    message_.stream = stream;
    message_.position = received.offset;
    message_.raw = {static_cast<const char*>(received.payload), received.len};
    std::string_view content = message_.raw;
    try {
      if (registry_ && received.payload) {
        create_table_for(registry_->decode(content, json_));
        content = json_;
      }
      if (!reader_.loader()) return;  // a deletion, with nothing to delete
      add_extras(received);
    } catch (const BadRecord& error) {
      return reader_.reject(message_, error.what());
    }
    if (format_ == Format::kCsv || format_ == Format::kText) {
      content = content.substr(0, content.find_last_not_of("\r\n") + 1);
    }
    if (received.payload) return reader_.load(format_, content, message_);
    message_.raw = {static_cast<const char*>(received.key), received.key_len};
    reader_.erase(message_);
  }

 private:
  enum Extra { kTopic, kPartition, kOffset, kTimestamp, kKey, kExtraCount };
  static constexpr const char* kExtraNames[] = {"_topic", "_partition", "_offset", "_timestamp",
                                                "_key"};

  void create_table_for(const AvroType& value) {
    if (reader_.loader()) return;
    const AvroType* row = reader_.has_envelope() ? value.field("after") : &value.required();
    if (!row || row->base != AvroType::kRecord) return reader_.ensure_table(Format::kJson);
    std::vector<NewColumn> columns;
    for (std::size_t i = 0; i < row->names.size(); ++i) {
      columns.push_back({column_name_for(row->names[i]), row->children[i]->sql_type()});
    }
    reader_.ensure_table(columns);
  }

  void add_extras(const rd_kafka_message_t& received) {
    const Table& table = reader_.loader()->table();
    if (!wanted_) {
      wanted_.emplace();
      for (int extra = 0; extra < kExtraCount; ++extra) {
        if (table.has(kExtraNames[extra])) wanted_->push_back(static_cast<Extra>(extra));
      }
    }
    message_.extras.clear();
    for (Extra extra : *wanted_) {
      if (auto text = value_of(extra, received)) {
        message_.extras.push_back(
            {kExtraNames[extra], values_[extra] = std::move(*text), Kind::kText});
      }
    }
    if (received.key && reader_.is_keyed()) add_key(received);
  }

  std::optional<std::string> value_of(Extra extra, const rd_kafka_message_t& received) {
    if (extra == kTopic) return rd_kafka_topic_name(received.rkt);
    if (extra == kPartition) return format_number(received.partition);
    if (extra == kOffset) return format_number(received.offset);
    if (extra == kTimestamp) {
      std::int64_t milliseconds = rd_kafka_message_timestamp(&received, nullptr);
      return milliseconds < 0 ? std::nullopt : std::optional(format_timestamp(milliseconds, 3));
    }
    if (!received.key) return std::nullopt;
    const Table& table = reader_.loader()->table();
    if (table.columns[table.index_of("_key")].family != Column::kBytes)
      return std::string(key_text(received));
    return to_bytea({static_cast<const char*>(received.key), received.key_len});
  }

  std::string_view key_text(const rd_kafka_message_t& received) {
    std::string_view key(static_cast<const char*>(received.key), received.key_len);
    if (!registry_ || !key.starts_with('\0')) return key;
    registry_->decode(key, key_json_);
    return key_json_;
  }

  /// The message's key supplies the key columns that its value lacks.
  void add_key(const rd_kafka_message_t& received) {
    const std::vector<std::string>& columns = reader_.loader()->key();
    if (columns.size() == 1 && columns[0] == "_key") return;
    std::string_view key = key_text(received);
    if (key.starts_with('{')) {
      for (const Field& field : key_object_.read(key)) message_.extras.push_back(field);
    } else if (columns.size() == 1) {
      if (key.size() > 1 && key.starts_with('"') && key.ends_with('"'))
        key = key_string_.read(key)[0].text;
      message_.extras.push_back({columns[0], key, Kind::kString});
    }
  }

  RecordReader reader_;
  Format format_;
  std::optional<Registry> registry_;
  Message message_;
  std::optional<std::vector<Extra>> wanted_;
  std::array<std::string, kExtraCount> values_;
  std::string json_;
  std::string key_json_;
  ConnectJson key_object_;
  JsonReader key_string_;
};

class KafkaSource {
 public:
  KafkaSource(Source& source, const cli::Arguments& arguments)
      : source_(source),
        topic_(arguments.operands()[0]),
        stops_at_end_(arguments.has("once")),
        client_(RD_KAFKA_CONSUMER, arguments, topic_,
                {{"fetch.wait.max.ms", "100"}, {"queued.min.messages", "200000"}},
                {{"auto.offset.reset", "error"},
                 {"enable.partition.eof", "true"},
                 {"enable.auto.commit", "false"},
                 {"enable.auto.offset.store", "false"}}),
        queue_(rd_kafka_queue_new(client_.get()), rd_kafka_queue_destroy),
        partition_count_(client_.count_partitions()),
        loader_(source, arguments) {
    std::unique_ptr<char, void (*)(void*)> cluster(rd_kafka_clusterid(client_.get(), 0), std::free);
    cluster_ = cluster ? cluster.get() : "";
    for (const auto& [stream, position] : source.positions()) {
      if (Json::parse(position.detail)["cluster"].text == cluster_ &&
          stream.starts_with(topic_ + '/'))
        continue;
      throw std::runtime_error(concat(
          "source ", excerpt(source.name()), " has read from another cluster or topic, where ",
          "offsets mean other messages\nHINT: Give this one another --name."));
    }
    start_ =
        source.positions().empty() ? arguments.value("start").value_or("earliest") : "earliest";
  }

  KafkaSource(const KafkaSource&) = delete;
  KafkaSource& operator=(const KafkaSource&) = delete;

  ~KafkaSource() {
    for (int i = 0; i < static_cast<int>(partitions_.size()); ++i)
      rd_kafka_consume_stop(client_.topic(), i);
  }

  void run() {
    source_.note_contact();
    add_partitions();
    start_ = "earliest";  // for partitions that are added later
    Ticker discovery(std::chrono::seconds(10));
    discovery.tick();
    do {
      consume();
      commit();
      if (client_.was_cut_off())
        client_.fail("read " + topic_, RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN);
      if (discovery.tick()) {
        partition_count_ = client_.count_partitions();
        add_partitions();
      }
    } while (!is_done());
  }

 private:
  struct Partition {
    std::string stream;
    std::int64_t next = RD_KAFKA_OFFSET_BEGINNING;
    std::int64_t end = 0;  // when the source started
    bool is_at_end = false;
  };

  void add_partitions() {
    if (static_cast<int>(partitions_.size()) >= partition_count_) return;
    std::vector<std::int64_t> ends = client_.find_offsets(partition_count_, RD_KAFKA_OFFSET_END);
    std::vector<std::int64_t> starts = find_starts(ends);
    for (int number = partitions_.size(); number < partition_count_; ++number) {
      Partition partition{concat(topic_, "/", format_number(number)), starts[number], ends[number]};
      auto stored = source_.positions().find(partition.stream);
      if (stored != source_.positions().end()) partition.next = stored->second.offset;
      if (rd_kafka_consume_start_queue(client_.topic(), number, partition.next, queue_.get()) !=
          0) {
        client_.fail("read " + partition.stream, rd_kafka_last_error());
      }
      partitions_.push_back(std::move(partition));
    }
  }

  std::vector<std::int64_t> find_starts(const std::vector<std::int64_t>& ends) {
    if (start_ == "latest") return ends;
    std::vector<std::int64_t> starts(ends.size(), RD_KAFKA_OFFSET_BEGINNING);
    if (start_ == "earliest") return starts;
    std::optional<std::int64_t> offset = parse_number(start_);
    starts = client_.find_offsets(ends.size(), offset ? RD_KAFKA_OFFSET_BEGINNING : start_time());
    for (std::size_t i = 0; i < ends.size(); ++i) {
      starts[i] =
          starts[i] < 0 ? ends[i] : std::min(std::max(starts[i], offset.value_or(0)), ends[i]);
    }
    return starts;
  }

  /// In milliseconds since 1970.
  std::int64_t start_time() {
    if (!parse_number(start_.substr(0, 4)) || start_.find('-') != 4) {
      throw cli::UsageError(
          "--start takes earliest, latest, an offset, or a time such as 2024-01-31T12:00Z");
    }
    cli::Result time = source_.db().execute(
        "SELECT greatest(extract(epoch FROM $1::timestamptz) * 1000, 0)::bigint", {start_});
    return parse_number(time.at(0, 0)).value();
  }

  /// Loads what has arrived, up to a batch.
  void consume() {
    for (int wait = 100; !source_.is_batch_full() && !is_done();) {
      KafkaMessage message(rd_kafka_consume_queue(queue_.get(), wait), rd_kafka_message_destroy);
      if (!message) break;
      if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) fail_on(*message);
      Partition& partition = partitions_.at(message->partition);
      bool is_end = message->err != RD_KAFKA_RESP_ERR_NO_ERROR;
      if (!is_end) loader_.load(*message, partition.stream);
      partition.next = std::max(partition.next, message->offset + !is_end);
      if (!partition.is_at_end && (is_end || partition.next >= partition.end)) {
        partition.is_at_end = true;
        ++partitions_at_end_;
      }
      wait = 0;
    }
    client_.poll(0);
  }

  [[noreturn]] void fail_on(const rd_kafka_message_t& error) {
    std::string stream = concat(topic_, "/", format_number(error.partition));
    if (error.err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET ||
        error.err == RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE) {
      throw std::runtime_error(concat(
          stream,
          " no longer has the next message to load\nDETAIL: ", rd_kafka_message_errstr(&error),
          "\nHINT: To go on with what the topic has, call live_views.drop_source."));
    }
    client_.fail("read " + stream, error.err);
  }

  void commit() {
    std::int64_t behind = 0;
    std::string detail = "{\"cluster\": " + json_string(cluster_) + '}';
    for (int number = 0; const Partition& partition : partitions_) {
      std::int64_t low = 0;
      std::int64_t high = 0;
      rd_kafka_get_watermark_offsets(client_.get(), topic_.c_str(), number++, &low, &high);
      behind += std::max<std::int64_t>(
          std::max(high, partition.end) - std::max({partition.next, low, 0L}), 0);
      if (partition.next >= 0) source_.set_position(partition.stream, {partition.next, detail});
    }
    source_.commit(behind);
    // Once its queue has been full, librdkafka before 2.2 fetches no more for a second, unless a
    // request wakes each broker's thread.
    if (behind > 10000) client_.find_offsets(partitions_.size(), RD_KAFKA_OFFSET_END);
  }

  bool is_done() const { return stops_at_end_ && partitions_at_end_ == partitions_.size(); }

  Source& source_;
  std::string topic_;
  bool stops_at_end_;
  KafkaClient client_;
  std::unique_ptr<rd_kafka_queue_t, void (*)(rd_kafka_queue_t*)> queue_;
  int partition_count_;
  MessageLoader loader_;
  std::string cluster_;
  std::string start_;
  std::vector<Partition> partitions_;
  std::size_t partitions_at_end_ = 0;
};

}  // namespace

cli::Command kafka_source_command() {
  return {"source kafka",
          {"TOPIC"},
          "load a Kafka topic, and go on following it",
          KafkaClient::options() +
              std::vector<cli::Option>{
                  {"format", "FORMAT", "json (the default), csv, text, bytes or avro"},
                  {"start", "WHERE", "of the first run: earliest, latest, an offset or a time"},
                  {"once", "", "stop at the messages that are there now"}} +
              RecordReader::options(),
          [](const cli::Arguments& arguments) {
            return run_source(arguments, {"kafka", arguments.operands()[0], "offset", "messages"},
                              [&](Source& source) { KafkaSource(source, arguments).run(); });
          }};
}

}  // namespace live_views::connect
