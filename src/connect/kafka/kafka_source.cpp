// The source reads every partition itself and joins no consumer group, since its offsets must
// commit with its rows.
#include <algorithm>

#include "connect/commands.hpp"
#include "connect/kafka/consumer.hpp"
#include "connect/kafka/message_loader.hpp"
#include "connect/kafka/partition.hpp"

namespace live_views::connect {
namespace {

class KafkaSource {
 public:
  KafkaSource(Source& source, const cli::Arguments& arguments)
      : source_(source),
        topic_(arguments.operands()[0]),
        stops_at_end_(arguments.has("once")),
        client_(arguments, topic_),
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
    // The start must be kept, though no message has told the table's columns yet.
    if (start_ != "earliest") loader_.reader().reserve_table();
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
        if (loader_.reader().is_keyed()) note_ends();
      }
    } while (!is_done());
  }

 private:
  void add_partitions() {
    if (static_cast<int>(partitions_.size()) >= partition_count_) return;
    std::vector<std::int64_t> firsts =
        client_.find_offsets(partition_count_, RD_KAFKA_OFFSET_BEGINNING);
    std::vector<std::int64_t> ends = client_.find_offsets(partition_count_, RD_KAFKA_OFFSET_END);
    std::vector<std::int64_t> starts = find_starts(ends);
    for (int number = partitions_.size(); number < partition_count_; ++number) {
      std::string stream = concat(topic_, "/", format_number(number));
      auto stored = source_.positions().find(stream);
      const Partition& partition =
          partitions_.emplace_back(stream, firsts[number], starts[number], ends[number],
                                   stored == source_.positions().end() ? nullptr : &stored->second);
      client_.start(number, partition.start());
    }
    if (source_.positions().contains(concat(topic_, "/", format_number(partition_count_)))) {
      throw std::runtime_error(concat("topic ", excerpt(topic_),
                                      " has lost partitions, and so was created again\nHINT: To "
                                      "load it from its start, call live_views.drop_source."));
    }
  }

  void note_ends() {
    std::vector<std::int64_t> ends = client_.find_offsets(partitions_.size(), RD_KAFKA_OFFSET_END);
    for (std::size_t i = 0; i < ends.size(); ++i) partitions_[i].note_end(ends[i]);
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
    for (int wait = 100; !source_.is_batch_full() && !is_done(); wait = 0) {
      std::span<rd_kafka_message_t* const> messages = client_.receive(wait);
      if (messages.empty()) break;
      for (std::size_t i = 0; i < messages.size(); ++i) {
        const rd_kafka_message_t* later = i + 1 < messages.size() ? messages[i + 1] : nullptr;
        take(*messages[i], !later || later->err || later->partition != messages[i]->partition);
      }
    }
    client_.poll(0);
  }

  void take(const rd_kafka_message_t& message, bool may_be_last) {
    if (message.err && message.err != RD_KAFKA_RESP_ERR__PARTITION_EOF) fail_on(message);
    Partition& partition = partitions_.at(message.partition);
    if (partition.follows_gap(message) && loader_.reader().is_keyed()) check_tombstones(partition);
    bool was_at_end = partition.is_at_end();
    if (partition.advance(message)) loader_.load(message, partition.stream());
    if (may_be_last && !message.err) partition.remember(message);
    partitions_at_end_ += partition.is_at_end() && !was_at_end;
  }

  /// Compaction removes a tombstone some time after the values that it deletes. Whoever has read
  /// one of those values must come to the tombstone within that time.
  void check_tombstones(const Partition& partition) {
    using std::chrono::milliseconds;
    if (!tombstone_life_) {
      // Kafka's default, and the worse case, if the brokers do not tell.
      KafkaClient::Settings settings = client_.describe_topic().value_or(KafkaClient::Settings());
      is_life_known_ = settings.contains("cleanup.policy");
      settings.insert({{"cleanup.policy", "compact"}, {"delete.retention.ms", "86400000"}});
      tombstone_life_ =
          settings["cleanup.policy"].find("compact") == std::string::npos
              ? milliseconds::max()
              : milliseconds(parse_number(settings["delete.retention.ms"]).value_or(0));
    }
    if (partition.lag() <= *tombstone_life_) return;
    throw std::runtime_error(concat(
        partition.stream(), " may have lost deletions from offset ",
        format_number(partition.next()),
        " on\nDETAIL: Messages are missing there, and the source is ",
        format_number(partition.lag().count()), " seconds behind. ",
        is_life_known_
            ? "The topic's delete.retention.ms is "
            : "The topic's settings could not be read, and by default delete.retention.ms is ",
        format_number(tombstone_life_->count()),
        ".\nHINT: Empty the table and call live_views.drop_source, to load the topic again.",
        is_life_known_ ? "" : " If the topic is not compacted, grant DescribeConfigs on it."));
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
    if (error.err == RD_KAFKA_RESP_ERR__BAD_MSG) {
      throw std::runtime_error(
          concat(stream, " has a damaged message\nDETAIL: ", rd_kafka_message_errstr(&error)));
    }
    client_.fail("read " + stream, error.err);
  }

  void commit() {
    std::int64_t behind = 0;
    for (int number = 0; const Partition& partition : partitions_) {
      std::int64_t low = 0;
      std::int64_t high = 0;
      rd_kafka_get_watermark_offsets(client_.get(), topic_.c_str(), number++, &low, &high);
      behind += std::max<std::int64_t>(
          std::max(high, partition.last_known_end()) - std::max({partition.next(), low, 0L}), 0);
      if (partition.next() < 0) continue;
      source_.set_position(partition.stream(),
                           partition.position(cluster_, loader_.reader().is_keyed()));
    }
    source_.commit(behind);
    // Once its queue has been full, librdkafka before 2.2 fetches no more for a second, unless a
    // request wakes each broker's thread.
    if (behind > 10000) note_ends();
  }

  bool is_done() const { return stops_at_end_ && partitions_at_end_ == partitions_.size(); }

  Source& source_;
  std::string topic_;
  bool stops_at_end_;
  KafkaConsumer client_;
  int partition_count_;
  MessageLoader loader_;
  std::string cluster_;
  std::string start_;
  std::vector<Partition> partitions_;
  std::size_t partitions_at_end_ = 0;
  std::optional<std::chrono::milliseconds> tombstone_life_;
  bool is_life_known_ = false;
};

}  // namespace

cli::Command kafka_source_command() {
  return {"source kafka",
          {"TOPIC"},
          "load a Kafka topic, and go on following it",
          KafkaClient::options() +
              std::vector<cli::Option>{
                  {"format", "FORMAT", "json (the default), csv, text, bytes or avro"},
                  {"key-format", "text|integer", "of the messages' keys, if they do not tell"},
                  {"start", "WHERE", "of the first run: earliest, latest, an offset or a time"},
                  {"once", "", "stop at the messages that are there now"}} +
              RecordReader::options(),
          [](const cli::Arguments& arguments) {
            return run_source(arguments, {"kafka", arguments.operands()[0], "offset", "messages"},
                              [&](Source& source) { KafkaSource(source, arguments).run(); });
          }};
}

}  // namespace live_views::connect
