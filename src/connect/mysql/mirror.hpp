#pragma once

#include "connect/core/source.hpp"
#include "connect/mysql/binlog.hpp"
#include "connect/mysql/schema.hpp"

namespace live_views::connect {

/// The log cannot bring the tables up to date, so they are read again.
class SnapshotNeeded : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// One MySQL table and its copy.
class Mirror {
 public:
  /// Creates the copy if it is missing.
  Mirror(Source& source, MysqlConnection& control, MysqlTable upstream, const std::string& into);

  const MysqlTable& upstream() const { return upstream_; }
  void redefine(MysqlTable upstream);

  /// Replaces the copy's rows with those that `snapshot` sees.
  void load(MysqlConnection& snapshot);
  void apply(const BinlogEvent& event, const std::vector<BinlogColumn>& layout,
             const BinlogPosition& position);

 private:
  /// One row's values, by upstream column. Only those that the copy has are converted.
  using Image = std::vector<std::optional<std::string>>;

  void read_image(ByteReader& rows, const std::vector<BinlogColumn>& layout, Image& image);
  void write(Image& image, bool is_deletion, std::string_view stream, std::int64_t position);

  Source& source_;
  MysqlConnection& control_;
  MysqlTable upstream_;
  Loader* loader_ = nullptr;
  std::vector<std::size_t> copied_;
  std::vector<std::size_t> key_;
  Image before_;
  Image after_;
  Fields fields_;
  std::string json_;
};

}  // namespace live_views::connect
