#include "connect/kafka/registry.hpp"

#include "connect/core/options.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {

Registry::Registry(const cli::Arguments& arguments)
    : url_(base_url("registry", arguments.required("registry"))) {
  if (auto credentials = environment("LIVE_VIEWS_REGISTRY_CREDENTIALS")) {
    http_.set_credentials(*credentials);
  }
}

Json Registry::parse_answer(const HttpResponse& response) const {
  if (response.status == 200 && trim(response.body).starts_with('{'))
    return Json::parse(response.body);
  throw std::runtime_error(concat("the registry at ", url_, " answered with status ",
                                  format_number(response.status), ": ",
                                  response.body.substr(0, 500)));
}

const AvroType& Registry::fetch(const std::string& path, AvroSchema& schema, int depth) {
  if (depth > 16) throw BadRecord("the schema's references are nested too deeply");
  HttpResponse response = http_.send({url_ + path});
  // Any other 404 means a wrong URL, which is not the message's fault.
  if (response.status == 404 && response.body.find("40403") != std::string::npos) {
    throw BadRecord("the registry has nothing at " + path);
  }
  Json answer = parse_answer(response);
  if (const std::string& type = answer["schemaType"].text; !type.empty() && type != "AVRO") {
    throw BadRecord("the message's schema is " + excerpt(type) + ", not Avro");
  }
  for (const Json& reference : answer["references"].children) {
    fetch(concat("/subjects/", percent_encode(reference["subject"].text), "/versions/",
                 percent_encode(reference["version"].text)),
          schema, depth + 1);
  }
  return schema.add(Json::parse(answer["schema"].text));
}

const Registry::Schema& Registry::decode(std::string_view message, std::string& json) {
  ByteReader input(message);
  if (message.size() < 5 || input.byte() != 0) {
    throw BadRecord("the message does not start with the number of an Avro schema");
  }
  auto [entry, is_new] = known_.try_emplace(input.big_endian(4));
  Schema& known = entry->second;
  try {
    if (is_new) {
      known.type = &fetch("/schemas/ids/" + format_number(entry->first), known.types, 0);
      known.for_json = known.type->connect_schema();
    }
  } catch (const BadRecord& error) {
    known.error = error.what();
  }
  if (!known.type) throw BadRecord(known.error);
  json.clear();
  known.type->decode(input, json);
  if (!input.empty()) throw BadRecord("the Avro data is longer than its schema allows");
  return known;
}

std::string Registry::publish(const std::string& subject, const std::string& schema) {
  Json answer =
      parse_answer(http_.send({concat(url_, "/subjects/", percent_encode(subject), "/versions"),
                               {"Content-Type: application/vnd.schemaregistry.v1+json"},
                               "{\"schema\":" + json_string(schema) + '}'}));
  if (answer["id"].kind != Kind::kNumber)
    throw std::runtime_error("the registry gave the schema no number");
  std::string prefix(1, '\0');
  for (int shift : {24, 16, 8, 0}) prefix += static_cast<char>(answer["id"].integer() >> shift);
  return prefix;
}

}  // namespace live_views::connect
