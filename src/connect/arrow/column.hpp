#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <string>
#include <vector>

#include "connect/format/byte_reader.hpp"

namespace live_views::connect {

/// Gathers values in PostgreSQL's binary form into the buffers of an Arrow array.
class ArrowColumn {
 public:
  ArrowColumn(std::string name, const std::string& type, int modifier,
              std::vector<ArrowColumn> children);

  const std::shared_ptr<arrow::Field>& field() const { return field_; }
  std::int64_t length() const { return length_; }

  /// Takes a length, which is -1 for NULL, and a value.
  void append(ByteReader& input);
  /// For the root, which is a struct: takes a row of COPY.
  void append_row(ByteReader row);

  /// Points into this column, until it is cleared.
  std::shared_ptr<arrow::ArrayData> data() const;
  void clear();

 private:
  enum class Kind {
    kFixed,
    kBoolean,
    kDate,
    kTimestamp,
    kInterval,
    kDecimal,
    kBytes,
    kJsonb,
    kUuid,
    kList,
    kStruct
  };

  std::shared_ptr<arrow::DataType> choose_type(const std::string& type, int modifier);
  void append_null();
  void append_value(ByteReader value);
  void append_decimal(ByteReader value);
  void append_list(ByteReader value);
  void end_value(bool is_valid);
  [[noreturn]] void refuse(const std::string& what, const std::string& hint) const;

  template <class Number>
  void append_number(Number number) {
    values_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  Kind kind_ = Kind::kFixed;
  std::size_t width_ = 0;  // of a value, if all have the same
  int precision_ = 0;
  int scale_ = 0;
  std::vector<ArrowColumn> children_;
  std::shared_ptr<arrow::Field> field_;
  std::int64_t length_ = 0;
  std::int64_t nulls_ = 0;
  std::string validity_;
  std::string values_;
  std::vector<std::int32_t> offsets_;  // empty unless the values vary in size
};

}  // namespace live_views::connect
