#include "connect/webhook/credentials.hpp"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <ctime>

#include "cli/client/errors.hpp"
#include "connect/core/options.hpp"
#include "connect/format/field.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

/// What Stripe and Slack both advise, against a request that is recorded and sent again.
constexpr std::int64_t kMaxSignatureAgeSeconds = 300;

std::string hmac_sha256(std::string_view key, std::string_view message) {
  std::string digest(32, '\0');
  if (!HMAC(EVP_sha256(), key.data(), key.size(),
            reinterpret_cast<const unsigned char*>(message.data()), message.size(),
            reinterpret_cast<unsigned char*>(digest.data()), nullptr)) {
    throw std::runtime_error("could not compute HMAC-SHA256");
  }
  return digest;
}

bool equals_secret(std::string_view given, std::string_view secret) {
  std::string one = hmac_sha256("compare", given);
  std::string other = hmac_sha256("compare", secret);
  return CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

/// The values that have this name, in a header such as "t=1,v1=a,v1=b".
std::vector<std::string> values_named(std::string_view header, std::string_view prefix) {
  std::vector<std::string> values;
  for (const std::string& part : split(header, ',')) {
    if (part.starts_with(prefix)) values.push_back(part.substr(prefix.size()));
  }
  return values;
}

}  // namespace

Credentials::Credentials(const cli::Arguments& arguments)
    : signature_header_(to_lower(arguments.value("signature-header").value_or(""))) {
  std::optional<std::string> path = arguments.value("secret-file");
  secret_ =
      trim(path ? read_small_file(*path) : environment("LIVE_VIEWS_WEBHOOK_SECRET").value_or(""));
  if (secret_.empty()) {
    throw cli::UsageError("a secret is needed, in --secret-file or LIVE_VIEWS_WEBHOOK_SECRET");
  }
}

bool Credentials::is_secret(std::string_view given) const { return equals_secret(given, secret_); }

bool Credentials::authorizes(std::string_view authorization) const {
  std::size_t space = std::min(authorization.find(' '), authorization.size());
  std::string scheme = to_lower(authorization.substr(0, space));
  std::string_view value = trim(authorization.substr(space));
  if (scheme != "basic") return scheme == "bearer" && is_secret(value);
  try {
    std::string pair = from_base64(value);
    return pair.find(':') != pair.npos && is_secret(pair.substr(pair.find(':') + 1));
  } catch (const BadRecord&) {
    return false;
  }
}

std::optional<std::string> Credentials::check_signature(const HeaderLookup& header,
                                                        std::string_view body) const {
  std::string_view given = header(signature_header_);
  std::vector<std::string> signatures;
  std::optional<std::string> time;
  std::string prefix;
  if (signature_header_ == kStripeSignature) {
    signatures = values_named(given, "v1=");  // one for each secret, while it is being replaced
    time = join(values_named(given, "t="), ",");
    prefix = *time + '.';
  } else if (signature_header_ == kSlackSignature) {
    signatures = values_named(given, "v0=");
    time = header("X-Slack-Request-Timestamp");
    prefix = concat("v0:", *time, ":");
  } else {
    signatures.emplace_back(given.substr(given.starts_with("sha256=") ? 7 : 0));
  }
  std::string expected = hmac_sha256(secret_, prefix.append(body));
  if (std::ranges::none_of(signatures, [&](const std::string& signature) {
        return equals_secret(to_lower(signature), to_hex(expected)) ||
               equals_secret(signature, to_base64(expected));
      })) {
    return "the signature is missing or wrong";
  }
  if (time && std::abs(std::time(nullptr) - parse_number<std::uint32_t>(*time).value_or(0)) >
                  kMaxSignatureAgeSeconds)
    return "the signature's time is more than 5 minutes from ours";
  return std::nullopt;
}

}  // namespace live_views::connect
