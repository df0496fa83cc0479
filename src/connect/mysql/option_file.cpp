#include "connect/mysql/option_file.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "cli/client/errors.hpp"
#include "connect/core/options.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

using Tls = MysqlOptionFile::Tls;

constexpr std::pair<std::string_view, Tls> kTlsModes[] = {
    {"disabled", Tls::kDisabled},
    {"preferred", Tls::kPreferred},
    {"required", Tls::kRequired},
    {"verify_ca", Tls::kVerifyCa},
    {"verify_identity", Tls::kVerifyIdentity}};

bool remove_prefix(std::string& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.erase(0, prefix.size());
  return true;
}

/// The library would take a comment for part of the value. It has always taken "a#b" whole.
std::string_view without_comment(std::string_view line) {
  char quote = '\0';
  for (std::size_t at = 1; at < line.size(); ++at) {
    char c = line[at];
    if (quote) {
      at += c == '\\';
      if (c == quote) quote = '\0';
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == '#' && is_space(line[at - 1])) {
      return trim(line.substr(0, at));
    }
  }
  return line;
}

/// Without quotes, or a comment after it.
std::string keyword_of(std::string_view value) {
  std::string word = to_lower(trim(value.substr(0, value.find('#'))));
  std::erase_if(word, [](char c) { return c == '"' || c == '\''; });
  return word;
}

class OptionFileReader {
 public:
  void read(const std::string& path, int depth) {
    if (depth > 16) throw cli::UsageError(excerpt(path) + " includes itself");
    std::optional<std::string> group;
    int number = 0;
    for (std::string line : split(read_small_file(path), '\n')) {
      place_ = concat("line ", format_number(++number), " of ", path);
      if (line.empty() || line[0] == '#' || line[0] == ';') continue;
      if (remove_prefix(line, "!includedir")) {
        read_directory(trim(line), depth + 1);
      } else if (remove_prefix(line, "!include")) {
        read(std::string(trim(line)), depth + 1);
      } else if (remove_prefix(line, "[")) {
        group = to_lower(trim(line.substr(0, line.find(']'))));
      } else if (!group) {
        refuse("an option comes before the first group, such as [client]");
      } else if (group == "client" || group == "client-server" || group == "client-mariadb") {
        read_option(without_comment(line));
      }
    }
  }

  MysqlOptionFile finish() {
    Tls implied = has_authority_                                  ? Tls::kVerifyCa
                  : is_on_ == true || !file_.tls_settings.empty() ? Tls::kRequired
                                                                  : Tls::kUnstated;
    file_.tls = verifies_identity_ ? Tls::kVerifyIdentity
                : mode_            ? *mode_
                : is_on_ == false  ? Tls::kDisabled
                                   : implied;
    if (file_.tls == Tls::kVerifyCa && !has_authority_) {
      throw cli::UsageError("ssl-mode=VERIFY_CA needs ssl-ca or ssl-capath");
    }
    return file_;
  }

 private:
  void read_directory(std::string_view path, int depth) {
    std::set<std::string> files;
    for (const auto& entry : std::filesystem::directory_iterator(path)) {
      if (entry.path().extension() == ".cnf") files.insert(entry.path());
    }
    for (const std::string& file : files) read(file, depth);
  }

  void read_option(std::string_view line) {
    std::size_t end = std::min(line.find_first_of("=#"), line.size());
    std::string_view assignment = line.substr(end).starts_with('=') ? line.substr(end) : "";
    std::string name = to_lower(trim(line.substr(0, end)));
    std::ranges::replace(name, '_', '-');
    remove_prefix(name, "loose-");
    std::string value = assignment.empty() ? "on" : keyword_of(assignment.substr(1));
    if (remove_prefix(name, "skip-") || remove_prefix(name, "disable-")) {
      assignment = "=0";
      value = "off";
    }
    remove_prefix(name, "enable-");

    if (name == "ssl-mode") {
      const auto* mode = std::ranges::find(kTlsModes, value, [](auto pair) { return pair.first; });
      if (mode == std::end(kTlsModes)) {
        refuse("ssl-mode takes DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY");
      }
      mode_ = mode->second;
    } else if (name == "ssl" || name == "ssl-enforce" || name == "tls-enforce") {
      is_on_ = read_switch(name, value);
    } else if (name == "ssl-verify-server-cert" || name == "tls-verify-peer") {
      verifies_identity_ = read_switch(name, value);
    } else if (!name.starts_with("ssl-") && !name.starts_with("tls-")) {
      file_.general += concat(name, assignment, "\n");
    } else if (!value.empty()) {
      has_authority_ |= name.ends_with("-ca") || name.ends_with("-capath");
      file_.tls_settings += concat(name, assignment, "\n");
    }
  }

  bool read_switch(const std::string& name, const std::string& value) const {
    if (value == "1" || value == "on" || value == "true") return true;
    if (value == "0" || value == "off" || value == "false") return false;
    refuse(name + " takes ON or OFF");
  }

  /// The line is not quoted, since it may hold a password.
  [[noreturn]] void refuse(const std::string& cause) const {
    throw cli::UsageError(concat(place_, ": ", cause));
  }

  MysqlOptionFile file_;
  std::string place_;
  std::optional<Tls> mode_;
  std::optional<bool> is_on_;
  bool verifies_identity_ = false;
  bool has_authority_ = false;
};

}  // namespace

MysqlOptionFile MysqlOptionFile::read(const std::string& path) {
  OptionFileReader reader;
  reader.read(path, 0);
  return reader.finish();
}

}  // namespace live_views::connect
