#include <expat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <map>
#include <system_error>

#include "cli/client/errors.hpp"
#include "cli/client/text.hpp"
#include "connect/commands.hpp"
#include "connect/core/options.hpp"
#include "connect/core/upstream.hpp"
#include "connect/file/file_source.hpp"
#include "connect/format/text.hpp"
#include "connect/http/http_client.hpp"

namespace live_views::connect {
namespace {

/// The names and texts of a document's elements, in the order in which they end.
std::vector<std::pair<std::string, std::string>> read_xml(const std::string& xml) {
  struct Reading {
    std::vector<std::pair<std::string, std::string>> elements;
    std::string text;
  } reading;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser(XML_ParserCreate(nullptr),
                                                                 XML_ParserFree);
  if (!parser) throw std::bad_alloc();
  XML_SetUserData(parser.get(), &reading);
  XML_SetElementHandler(
      parser.get(),
      [](void* state, const char*, const char**) noexcept {
        static_cast<Reading*>(state)->text.clear();
      },
      [](void* state, const char* name) noexcept {
        static_cast<Reading*>(state)->elements.emplace_back(name,
                                                            static_cast<Reading*>(state)->text);
      });
  XML_SetCharacterDataHandler(parser.get(), [](void* state, const char* text, int size) noexcept {
    static_cast<Reading*>(state)->text.append(text, size);
  });
  if (XML_Parse(parser.get(), xml.data(), xml.size(), 1) != XML_STATUS_OK) return {};
  return std::move(reading.elements);
}

std::int64_t nanoseconds_of(const std::string& timestamp) {
  std::tm parts{};
  return strptime(timestamp.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) ? timegm(&parts) * 1000000000 : 0;
}

/// The objects under a prefix, through S3's REST interface with paths that start with the bucket.
class S3Store final : public Store {
 public:
  explicit S3Store(const cli::Arguments& arguments)
      : period_(std::chrono::seconds(arguments.integer("poll", 10, 1, 86400))) {
    const std::string& url = arguments.operands()[0];
    std::size_t slash = std::min(url.find('/', 5), url.size());
    if (!url.starts_with("s3://") || slash == 5)
      throw cli::UsageError("the URL must be s3://BUCKET/PREFIX");
    root_ = url.substr(0, slash) + '/';
    prefix_ = url.substr(std::min(slash + 1, url.size()));
    auto endpoint =
        arguments.has("endpoint") ? arguments.value("endpoint") : environment("AWS_ENDPOINT_URL");
    if (!endpoint)
      throw cli::UsageError("--endpoint is needed, such as https://s3.REGION.amazonaws.com");
    bucket_url_ =
        concat(base_url("endpoint", *endpoint), "/", percent_encode(url.substr(5, slash - 5)));
    if (auto key = environment("AWS_ACCESS_KEY_ID")) {
      http_.set_credentials(*key + ':' + environment("AWS_SECRET_ACCESS_KEY").value_or(""));
      http_.sign_for_aws(
          arguments.value("region").value_or(
              environment("AWS_REGION")
                  .value_or(environment("AWS_DEFAULT_REGION").value_or("us-east-1"))),
          "s3");
      // The SHA-256 of an empty body.
      headers_.emplace_back(
          "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
      if (auto token = environment("AWS_SESSION_TOKEN"))
        headers_.push_back("x-amz-security-token: " + *token);
    }
  }

  std::vector<StoredFile> list() override {
    std::vector<StoredFile> files;
    std::string token;
    odd_keys_.clear();
    do {
      // libcurl signs the parameters as they stand, so they must be in order.
      HttpResponse response = http_.send(
          {concat(bucket_url_, "?",
                  token.empty() ? "" : "continuation-token=" + percent_encode(token) + '&',
                  "encoding-type=url&list-type=2&prefix=", percent_encode(prefix_)),
           headers_});
      auto elements = read_xml(response.body);
      if (response.status != 200) fail("list " + root_ + prefix_, response);
      // S3 sends the status first, and may fail after it.
      if (elements.empty() || elements.back().first != "ListBucketResult") {
        throw UpstreamLost(
            concat("could not list ", root_, prefix_, ": the answer is not a whole listing"));
      }
      token.clear();
      auto has = [&](const char* name, const char* text) {
        return std::ranges::count(elements, std::pair<std::string, std::string>(name, text)) > 0;
      };
      // XML cannot hold every key, but not every service encodes them.
      bool is_encoded = has("EncodingType", "url");
      StoredFile file;
      for (const auto& [name, text] : elements) {
        if (name == "Key") file.path = path_of(is_encoded ? percent_decode(text, true) : text);
        if (name == "ETag") file.identity = text;
        if (name == "Size") file.size = parse_number(text).value_or(0);
        if (name == "LastModified") file.modified = nanoseconds_of(text);
        if (name == "NextContinuationToken") token = text;
        if (name == "Contents" && file.size > 0 && !is_hidden(file)) files.push_back(file);
      }
      if (token.empty() && has("IsTruncated", "true")) {
        throw std::runtime_error(concat("could not list all of ", root_, prefix_,
                                        ": the service does not support ListObjectsV2"));
      }
    } while (!token.empty());
    sort_oldest_first(files);
    return files;
  }

  /// Downloads the object into a file that has no name.
  std::optional<int> open(const StoredFile& file) override {
    std::string name = environment("TMPDIR").value_or("/tmp") + "/live-views-XXXXXX";
    std::unique_ptr<FILE, int (*)(FILE*)> copy(fdopen(mkstemp(name.data()), "w+"), std::fclose);
    auto check = [&](bool succeeded) {
      if (!succeeded)
        throw std::system_error(errno, std::generic_category(), "could not write " + name);
    };
    check(copy && unlink(name.c_str()) == 0);
    HttpRequest request{
        bucket_url_ + '/', headers_, "", [&](std::string_view bytes) {
          check(std::fwrite(bytes.data(), 1, bytes.size(), copy.get()) == bytes.size());
        }};
    auto odd = odd_keys_.find(file.path);
    for (char c : odd == odd_keys_.end() ? file.path.substr(root_.size()) : odd->second)
      request.url += c == '/' ? "/" : percent_encode({&c, 1});
    request.headers.push_back("If-Match: " + file.identity);
    HttpResponse response = http_.send(request);
    if (response.status == 404 || response.status == 412) return std::nullopt;
    if (response.status == 403 &&
        response.body.find("<Code>InvalidObjectState<") != std::string::npos) {
      throw FileUnavailable(file.path + " is archived, and is left until it has been restored");
    }
    if (response.status != 200) fail("read " + file.path, response);
    check(std::fflush(copy.get()) == 0);
    int descriptor = dup(fileno(copy.get()));
    copy.reset();
    check(lseek(descriptor, 0, SEEK_SET) == 0);
    return descriptor;
  }

  bool shows_partial_files() const override { return false; }
  std::chrono::milliseconds polling_period() const override { return period_; }

 private:
  /// A path has a key's control characters spelled out.
  std::string path_of(const std::string& key) {
    std::string path = root_ + cli::printable(key);
    if (!path.ends_with(key)) odd_keys_[path] = key;
    return path;
  }

  bool is_hidden(const StoredFile& file) const {
    std::size_t below_prefix = root_.size() + prefix_.rfind('/') + 1;
    for (const std::string& part : split(file.path.substr(below_prefix), '/')) {
      if (is_temporary_name(part)) return true;
    }
    return false;
  }

  [[noreturn]] static void fail(const std::string& action, const HttpResponse& response) {
    std::string message = concat("could not ", action, ": status ", format_number(response.status));
    // The rest of an error may quote the request, with its token.
    for (const auto& [name, text] : read_xml(response.body)) {
      if (name == "Code" || name == "Message") message += ": " + text;
    }
    throw std::runtime_error(message);
  }

  std::chrono::milliseconds period_;
  std::string root_;  // "s3://bucket/"
  std::string prefix_;
  std::string bucket_url_;
  std::vector<std::string> headers_;
  std::map<std::string, std::string> odd_keys_;  // by path
  HttpClient http_;
};

}  // namespace

cli::Command s3_source_command() {
  return {"source s3",
          {"s3://BUCKET/PREFIX"},
          "load the objects that are new under a prefix",
          std::vector<cli::Option>{
              {"endpoint", "URL", "the service; or set AWS_ENDPOINT_URL"},
              {"region", "NAME", "or set AWS_REGION; by default us-east-1"},
              {"poll", "SECONDS", "between listings with --follow; by default 10"}} +
              file_options(),
          [](const cli::Arguments& arguments) {
            S3Store store(arguments);
            return run_file_source(arguments, "s3", store);
          }};
}

}  // namespace live_views::connect
