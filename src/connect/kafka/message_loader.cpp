#include "connect/kafka/message_loader.hpp"

namespace live_views::connect {
namespace {

constexpr const char* kExtraNames[] = {"_topic", "_partition", "_offset", "_timestamp", "_key"};

}  // namespace

MessageLoader::MessageLoader(Source& source, const cli::Arguments& arguments)
    : reader_(source, arguments),
      format_(RecordReader::format_option(arguments, "json, csv, text, bytes, avro")
                  .value_or(arguments.has("registry") ? Format::kAvro : Format::kJson)),
      key_format_(choice(arguments, "key-format", "text, integer")) {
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

void MessageLoader::load(const rd_kafka_message_t& received, const std::string& stream) {
  message_.stream = stream;
  message_.position = received.offset;
  message_.raw = received.payload ? payload_of(received) : key_of(received);
  std::string_view content = message_.raw;
  try {
    if (registry_ && received.payload) {
      const Registry::Schema& schema = registry_->decode(content, json_);
      create_table_for(*schema.type);
      message_.schema = &schema.for_json;
      content = json_;
    }
    if (!reader_.loader()) return;  // a deletion, with nothing to delete
    add_extras(received);
  } catch (const BadRecord& error) {
    return reader_.reject(message_, error.what());
  }
  if (!received.payload) return reader_.erase(message_);
  if (format_ == Format::kCsv || format_ == Format::kText) {
    content = content.substr(0, content.find_last_not_of("\r\n") + 1);
  }
  reader_.load(format_, content, message_);
}

void MessageLoader::create_table_for(const AvroType& value) {
  if (reader_.loader()) return;
  const AvroType* row = reader_.has_envelope() ? value.field("after") : &value.required();
  if (!row || row->base != AvroType::kRecord) return reader_.ensure_table(Format::kJson);
  std::vector<NewColumn> columns;
  columns.reserve(row->names.size());
  for (std::size_t i = 0; i < row->names.size(); ++i) {
    columns.push_back({column_name_for(row->names[i]), row->children[i]->sql_type()});
  }
  reader_.ensure_table(columns);
}

void MessageLoader::add_extras(const rd_kafka_message_t& received) {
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
  if (received.key && reader_.is_keyed()) add_key(key_of(received));
}

std::optional<std::string> MessageLoader::value_of(Extra extra,
                                                   const rd_kafka_message_t& received) {
  if (extra == kTopic) return rd_kafka_topic_name(received.rkt);
  if (extra == kPartition) return format_number(received.partition);
  if (extra == kOffset) return format_number(received.offset);
  if (extra == kTimestamp) {
    std::int64_t milliseconds = rd_kafka_message_timestamp(&received, nullptr);
    return milliseconds < 0 ? std::nullopt : std::optional(format_timestamp(milliseconds, 3));
  }
  if (!received.key) return std::nullopt;
  const Table& table = reader_.loader()->table();
  const Column& column = table.columns[table.index_of("_key")];
  if (column.family == Column::kBytes) return to_bytea(key_of(received));
  return std::string(key_text(key_of(received), &column));
}

bool MessageLoader::is_binary_integer(std::string_view key, const Column* column) const {
  if (key_format_) return key_format_ == "integer";
  if (!column || column->family != Column::kInteger || (key.size() != 4 && key.size() != 8))
    return false;
  // No schema has the number 0.
  if (registry_ && key.size() == 8 && key[0] == '\0') return ByteReader(key).big_endian(5) == 0;
  auto first = static_cast<unsigned char>(key[0]);
  return (first < ' ' && !is_space(key[0])) || first >= 0xF8;  // which starts no text
}

std::string_view MessageLoader::key_text(std::string_view key, const Column* column) {
  if (is_binary_integer(key, column)) {
    if (key.size() != 2 && key.size() != 4 && key.size() != 8)
      throw BadRecord("the key " + excerpt(key) + " is not an integer of 2, 4 or 8 bytes");
    return key_json_ =
               format_number(sign_extend(ByteReader(key).big_endian(key.size()), key.size()));
  }
  if (!registry_ || key_format_ || !key.starts_with('\0')) return key;
  registry_->decode(key, key_json_);
  return key_json_;
}

void MessageLoader::add_key(std::string_view key) {
  const Loader& loader = *reader_.loader();
  const std::vector<std::string>& names = loader.key();
  if (names.size() == 1 && names[0] == "_key") return;
  const Table& table = loader.table();
  key = key_text(key, names.size() == 1 ? &table.columns[table.index_of(names[0])] : nullptr);
  if (key.starts_with('{')) {
    for (const Field& field : key_object_.read(key)) message_.extras.push_back(field);
  } else if (names.size() == 1) {
    if (key.size() > 1 && key.starts_with('"') && key.ends_with('"'))
      key = key_string_.read(key)[0].text;
    message_.extras.push_back({names[0], key, Kind::kString});
  }
}

}  // namespace live_views::connect
