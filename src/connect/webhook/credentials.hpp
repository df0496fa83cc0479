#pragma once

#include <functional>

#include "cli/client/command.hpp"

namespace live_views::connect {

/// Gives a request's header by name, or nothing.
using HeaderLookup = std::function<std::string_view(const std::string&)>;

/// The secret, and how a sender shows that it has it.
class Credentials {
 public:
  explicit Credentials(const cli::Arguments& arguments);

  /// Takes a time that tells nothing of the secret, not even its length.
  bool is_secret(std::string_view given) const;
  /// The header of the signature, in lower case. Empty if senders give the secret itself.
  const std::string& signature_header() const { return signature_header_; }

  /// Takes the value of Authorization: a bearer token, or a password for any user.
  bool authorizes(std::string_view authorization) const;
  /// Returns the cause if the signature does not hold.
  std::optional<std::string> check_signature(const HeaderLookup& header,
                                             std::string_view body) const;

 private:
  std::string secret_;
  std::string signature_header_;
};

constexpr std::string_view kStripeSignature = "stripe-signature";
constexpr std::string_view kSlackSignature = "x-slack-signature";

}  // namespace live_views::connect
