#include "connect/kafka/client.hpp"

#include <utility>

#include "cli/client/errors.hpp"
#include "cli/client/signals.hpp"
#include "cli/client/text.hpp"
#include "connect/core/options.hpp"
#include "connect/core/upstream.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

constexpr int kTimeoutMs = 10000;

bool is_secret_setting(const std::string& name) {
  for (const char* part :
       {"password", "secret", "passphrase", "key.pem", "oauthbearer.config", "jaas"}) {
    if (name.find(part) != name.npos) return true;
  }
  return false;
}

/// Messages never quote a value, which may be a secret.
std::pair<std::string, std::string> parse_setting(std::string_view text,
                                                  const std::string& origin) {
  std::size_t equals = text.find('=');
  if (equals == text.npos) throw cli::UsageError(origin + " is not of the form NAME=VALUE");
  return {std::string(trim(text.substr(0, equals))), std::string(trim(text.substr(equals + 1)))};
}

KafkaClient::Settings user_settings(const cli::Arguments& arguments) {
  KafkaClient::Settings settings;
  if (auto path = arguments.value("kafka-config")) {
    int number = 0;
    for (const std::string& line : split(read_small_file(*path), '\n')) {
      ++number;
      if (line.empty() || line.starts_with('#')) continue;
      auto [name, value] =
          parse_setting(line, concat("line ", format_number(number), " of ", *path));
      settings[name] = value;
    }
  }
  for (const std::string& text : arguments.values("set")) {
    auto [name, value] = parse_setting(text, "a value of --set");
    if (is_secret_setting(name)) {
      throw cli::UsageError(name + " belongs in --kafka-config: any user can see a command line");
    }
    settings[name] = value;
  }
  if (auto brokers = arguments.value("brokers")) settings["bootstrap.servers"] = *brokers;
  if (!settings.contains("bootstrap.servers") && !settings.contains("metadata.broker.list")) {
    throw cli::UsageError("--brokers is needed");
  }
  return settings;
}

bool may_pass(rd_kafka_resp_err_t code) {
  switch (code) {
    case RD_KAFKA_RESP_ERR__TRANSPORT:
    case RD_KAFKA_RESP_ERR__TIMED_OUT:
    case RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE:
    case RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN:
    case RD_KAFKA_RESP_ERR__RESOLVE:
    case RD_KAFKA_RESP_ERR__MSG_TIMED_OUT:
    case RD_KAFKA_RESP_ERR__FATAL:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
    case RD_KAFKA_RESP_ERR__WAIT_CACHE:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:  // from a broker that has just started
    case RD_KAFKA_RESP_ERR_BROKER_NOT_AVAILABLE:
    case RD_KAFKA_RESP_ERR_REPLICA_NOT_AVAILABLE:
    case RD_KAFKA_RESP_ERR_NETWORK_EXCEPTION:
    case RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS:
    case RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS_AFTER_APPEND:
    case RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR:
    case RD_KAFKA_RESP_ERR_FENCED_LEADER_EPOCH:
    case RD_KAFKA_RESP_ERR_UNKNOWN_LEADER_EPOCH:
    case RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE:
    case RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT:
    case RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE:
    case RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION: return true;
    default: return false;
  }
}

}  // namespace

std::vector<cli::Option> KafkaClient::options() {
  return {{"brokers", "HOST:PORT,...", "the brokers to start from", 'b'},
          {"kafka-config", "FILE", "librdkafka's settings, one NAME=VALUE a line"},
          {"set", "NAME=VALUE", "a setting of librdkafka that is no secret", 'X'},
          {"registry", "URL", "the schema registry, for Avro"}};
}

KafkaClient::KafkaClient(rd_kafka_type_t type, const cli::Arguments& arguments,
                         const std::string& topic, const Settings& defaults,
                         const Settings& fixed) {
  Settings settings = user_settings(arguments);
  settings.insert(defaults.begin(), defaults.end());
  // Small messages take several times their size once they are fetched, and the library's own limit
  // is 50 MB. It refuses one below message.max.bytes.
  if (type == RD_KAFKA_CONSUMER && !settings.contains("message.max.bytes"))
    settings.emplace("fetch.max.bytes", "4194304");
  // Errors come through the callback, once each.
  settings.insert({{"client.id", "live-views"}, {"log_level", "2"}});
  for (const auto& [name, value] : fixed) {
    if (settings.emplace(name, value).first->second != value) {
      throw cli::UsageError(concat(name, " must be ", value, ", or messages could be lost"));
    }
  }
  std::unique_ptr<rd_kafka_conf_t, void (*)(rd_kafka_conf_t*)> conf(rd_kafka_conf_new(),
                                                                    rd_kafka_conf_destroy);
  char error[512];
  for (const auto& [name, value] : settings) {
    if (rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), error, sizeof error) !=
        RD_KAFKA_CONF_OK) {
      throw cli::UsageError(is_secret_setting(name) ? "invalid Kafka setting " + name : error);
    }
  }
  rd_kafka_conf_set_opaque(conf.get(), this);
  rd_kafka_conf_set_error_cb(conf.get(), on_error);
  if (type == RD_KAFKA_PRODUCER) rd_kafka_conf_set_dr_msg_cb(conf.get(), on_delivery);
  rd_kafka_conf_t* taken = conf.release();
  handle_.reset(rd_kafka_new(type, taken, error, sizeof error));
  if (!handle_) {
    conf.reset(taken);
    throw cli::UsageError(error);
  }
  topic_.reset(rd_kafka_topic_new(get(), topic.c_str(), nullptr));
  if (!topic_) fail("use the topic " + excerpt(topic), rd_kafka_last_error());
}

void KafkaClient::on_error(rd_kafka_t*, int code, const char* reason, void* self) noexcept {
  KafkaClient& client = *static_cast<KafkaClient*>(self);
  if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
    client.was_cut_off_ = true;
  } else if (std::exchange(client.last_error_, reason).empty()) {
    cli::report(reason);
  }
}

void KafkaClient::on_delivery(rd_kafka_t*, const rd_kafka_message_t* message, void* self) noexcept {
  rd_kafka_resp_err_t& error = static_cast<KafkaClient*>(self)->delivery_error_;
  if (!error || message->err == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) error = message->err;
}

void KafkaClient::poll(int milliseconds) {
  rd_kafka_poll(get(), milliseconds);
  cli::check_for_stop();
  if (delivery_error_) fail("deliver a message", delivery_error_);
}

bool KafkaClient::was_cut_off() { return std::exchange(was_cut_off_, false); }

void KafkaClient::fail(const std::string& action, rd_kafka_resp_err_t code) {
  rd_kafka_poll(get(), 0);
  cli::check_for_stop();
  // A message that the broker refuses makes the producer fail as a whole.
  if (delivery_error_ == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) code = delivery_error_;
  std::string message = concat("could not ", action, ": ", rd_kafka_err2str(code));
  if (!last_error_.empty()) message += "\nDETAIL: " + last_error_;
  if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) {
    message +=
        "\nHINT: Raise the topic's max.message.bytes, and give the same in -X message.max.bytes."
        " With --skip-large-rows, a row beyond the latter is sent as a deletion.";
  }
  if (may_pass(code)) throw UpstreamLost(message);
  throw std::runtime_error(message);
}

std::vector<std::int64_t> KafkaClient::find_offsets(int partitions, std::int64_t time) {
  std::unique_ptr<rd_kafka_topic_partition_list_t, void (*)(rd_kafka_topic_partition_list_t*)> list(
      rd_kafka_topic_partition_list_new(partitions), rd_kafka_topic_partition_list_destroy);
  for (int number = 0; number < partitions; ++number) {
    rd_kafka_topic_partition_list_add(list.get(), rd_kafka_topic_name(topic()), number)->offset =
        time;
  }
  rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(get(), list.get(), kTimeoutMs);
  std::vector<std::int64_t> offsets(partitions);
  for (const rd_kafka_topic_partition_t& entry : std::span(list->elems, list->cnt)) {
    if (code || entry.err) fail("find the topic's offsets", code ? code : entry.err);
    offsets.at(entry.partition) = entry.offset;
  }
  return offsets;
}

std::optional<KafkaClient::Settings> KafkaClient::describe_topic() {
  KafkaQueue answers(rd_kafka_queue_new(get()), rd_kafka_queue_destroy);
  rd_kafka_ConfigResource_t* resource =
      rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, rd_kafka_topic_name(topic()));
  // Any broker will do, where the library would wait for the controller.
  rd_kafka_AdminOptions_t* options =
      rd_kafka_AdminOptions_new(get(), RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
  rd_kafka_AdminOptions_set_broker(options, known_broker_, nullptr, 0);
  rd_kafka_AdminOptions_set_request_timeout(options, kTimeoutMs, nullptr, 0);
  rd_kafka_DescribeConfigs(get(), &resource, 1, options, answers.get());
  rd_kafka_AdminOptions_destroy(options);
  rd_kafka_ConfigResource_destroy(resource);
  std::unique_ptr<rd_kafka_event_t, void (*)(rd_kafka_event_t*)> answer(nullptr,
                                                                        rd_kafka_event_destroy);
  // The request has a timeout of its own.
  for (; !answer; poll(0)) answer.reset(rd_kafka_queue_poll(answers.get(), 100));
  rd_kafka_resp_err_t code = rd_kafka_event_error(answer.get());
  std::size_t count = 0;
  const rd_kafka_ConfigResource_t* described = nullptr;
  if (!code) {
    auto* all = rd_kafka_DescribeConfigs_result_resources(
        rd_kafka_event_DescribeConfigs_result(answer.get()), &count);
    if (count != 1) return std::nullopt;
    code = rd_kafka_ConfigResource_error(described = all[0]);
  }
  if (may_pass(code)) fail("read the topic's settings", code);
  if (code) return std::nullopt;
  Settings settings;
  auto* entries = rd_kafka_ConfigResource_configs(described, &count);
  for (const rd_kafka_ConfigEntry_t* entry : std::span(entries, count)) {
    if (const char* value = rd_kafka_ConfigEntry_value(entry))
      settings[rd_kafka_ConfigEntry_name(entry)] = value;
  }
  return settings;
}

int KafkaClient::count_partitions() {
  const rd_kafka_metadata_t* metadata = nullptr;
  rd_kafka_resp_err_t code{};
  // In short waits at first, so that a refusal is told at once and a signal is noticed.
  for (int wait = 250; wait <= kTimeoutMs; wait *= 2) {
    code = rd_kafka_metadata(get(), 0, topic(), &metadata, wait);
    if (!code) break;
    poll(0);
    if (was_cut_off()) break;
  }
  int count = 0;
  if (!code) {
    code = metadata->topic_cnt == 1 ? metadata->topics[0].err : RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
    if (!code) count = metadata->topics[0].partition_cnt;
    if (metadata->broker_cnt > 0) known_broker_ = metadata->brokers[0].id;
    rd_kafka_metadata_destroy(metadata);
  }
  if (code) fail("find the topic " + excerpt(rd_kafka_topic_name(topic())), code);
  return count;
}

}  // namespace live_views::connect
