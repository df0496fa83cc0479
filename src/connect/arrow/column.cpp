#include "connect/arrow/column.hpp"

#include <arrow/array/data.h>
#include <arrow/type.h>
#include <arrow/util/basic_decimal.h>

#include <limits>

namespace live_views::connect {
namespace {

constexpr std::int32_t kDaysFrom1970To2000 = 10957;
constexpr std::int64_t kMicrosecondsFrom1970To2000 = kDaysFrom1970To2000 * 86400000000;

void append_bit(std::string& bitmap, std::int64_t index, bool bit) {
  if (index % 8 == 0) bitmap += '\0';
  bitmap.back() |= bit << index % 8;
}

/// PostgreSQL's infinities are the ends of the range. Arrow has none, so they stay there.
template <class Integer>
std::optional<Integer> move_epoch(Integer since_2000, Integer distance) {
  constexpr Integer kGreatest = std::numeric_limits<Integer>::max();
  if (since_2000 == kGreatest) return kGreatest;
  if (since_2000 < -kGreatest) return -kGreatest;
  return since_2000 > kGreatest - distance ? std::nullopt : std::optional(since_2000 + distance);
}

std::shared_ptr<arrow::Buffer> borrow(const void* data, std::size_t size) {
  return std::make_shared<arrow::Buffer>(static_cast<const std::uint8_t*>(data), size);
}

}  // namespace

ArrowColumn::ArrowColumn(std::string name, const std::string& type, int modifier,
                         std::vector<ArrowColumn> children)
    : children_(std::move(children)),
      field_(arrow::field(std::move(name), choose_type(type, modifier))) {
  if (width_ == 0 && kind_ != Kind::kBoolean && kind_ != Kind::kStruct) offsets_.push_back(0);
}

std::shared_ptr<arrow::DataType> ArrowColumn::choose_type(const std::string& type, int modifier) {
  auto choose = [&](Kind kind, std::shared_ptr<arrow::DataType> chosen) {
    kind_ = kind;
    width_ = std::max(chosen->byte_width(), 0);
    return chosen;
  };
  if (type == "bool") return choose(Kind::kBoolean, arrow::boolean());
  if (type == "int2") return choose(Kind::kFixed, arrow::int16());
  if (type == "int4") return choose(Kind::kFixed, arrow::int32());
  if (type == "int8") return choose(Kind::kFixed, arrow::int64());
  if (type == "oid") return choose(Kind::kFixed, arrow::uint32());
  if (type == "float4") return choose(Kind::kFixed, arrow::float32());
  if (type == "float8") return choose(Kind::kFixed, arrow::float64());
  if (type == "date") return choose(Kind::kDate, arrow::date32());
  if (type == "time") return choose(Kind::kFixed, arrow::time64(arrow::TimeUnit::MICRO));
  if (type == "timestamp" || type == "timestamptz") {
    return choose(Kind::kTimestamp,
                  arrow::timestamp(arrow::TimeUnit::MICRO, type == "timestamp" ? "" : "UTC"));
  }
  if (type == "interval") return choose(Kind::kInterval, arrow::month_day_nano_interval());
  if (type == "uuid") return choose(Kind::kUuid, arrow::utf8());
  if (type == "bytea") return choose(Kind::kBytes, arrow::binary());
  if (type == "list") return choose(Kind::kList, arrow::list(children_.at(0).field()));
  if (type == "struct") {
    arrow::FieldVector fields;
    for (const ArrowColumn& child : children_) fields.push_back(child.field());
    return choose(Kind::kStruct, arrow::struct_(fields));
  }
  if (type == "numeric") {
    precision_ = (modifier - 4) >> 16;
    scale_ = (modifier - 4) & 0xFFFF;
    if (modifier < 0 || precision_ > 76 || scale_ > precision_) {
      precision_ = 76;
      scale_ = 38;
    }
    return choose(Kind::kDecimal, precision_ <= 38 ? arrow::decimal128(precision_, scale_)
                                                   : arrow::decimal256(precision_, scale_));
  }
  return choose(type == "jsonb" ? Kind::kJsonb : Kind::kBytes, arrow::utf8());
}

void ArrowColumn::append_row(ByteReader row) {
  if (row.big_endian(2) != children_.size())
    throw std::runtime_error("the view's columns have changed");
  for (ArrowColumn& child : children_) child.append(row);
  end_value(true);
}

void ArrowColumn::append(ByteReader& input) {
  std::uint64_t size = input.big_endian(4);
  if (size == 0xFFFFFFFF) return append_null();
  append_value(ByteReader(input.take(size)));
  end_value(true);
}

void ArrowColumn::append_null() {
  values_.append(width_, '\0');
  if (kind_ == Kind::kBoolean) append_bit(values_, length_, false);
  if (kind_ == Kind::kStruct) {
    for (ArrowColumn& child : children_) child.append_null();
  }
  ++nulls_;
  end_value(false);
}

void ArrowColumn::end_value(bool is_valid) {
  append_bit(validity_, length_++, is_valid);
  if (!offsets_.empty())
    offsets_.push_back(kind_ == Kind::kList ? children_[0].length_ : values_.size());
}

void ArrowColumn::append_value(ByteReader value) {
  switch (kind_) {
    case Kind::kFixed: {
      std::uint64_t bits = value.big_endian(width_);
      values_.append(reinterpret_cast<const char*>(&bits), width_);
      break;
    }
    case Kind::kBoolean: append_bit(values_, length_, value.byte() != 0); break;
    case Kind::kDate:
      append_number(move_epoch<std::int32_t>(value.big_endian(4), kDaysFrom1970To2000).value());
      break;
    case Kind::kTimestamp: {
      auto moved = move_epoch<std::int64_t>(value.big_endian(8), kMicrosecondsFrom1970To2000);
      if (!moved) refuse("a timestamp that late", "Cast it to text.");
      append_number(*moved);
      break;
    }
    case Kind::kInterval: {
      std::int64_t nanoseconds = 0;
      if (__builtin_mul_overflow(static_cast<std::int64_t>(value.big_endian(8)), 1000,
                                 &nanoseconds)) {
        refuse("an interval of that many hours", "Apply justify_hours.");
      }
      std::int32_t days = value.big_endian(4);
      append_number<std::int32_t>(value.big_endian(4));
      append_number(days);
      append_number(nanoseconds);
      break;
    }
    case Kind::kDecimal: append_decimal(value); break;
    case Kind::kJsonb: values_ += value.rest().substr(1); break;  // after a version
    case Kind::kBytes: values_ += value.rest(); break;
    case Kind::kUuid:
      for (int i = 0; i < 16; ++i) {
        if (i == 4 || i == 6 || i == 8 || i == 10) values_ += '-';
        std::uint8_t byte = value.byte();
        values_ += "0123456789abcdef"[byte >> 4];
        values_ += "0123456789abcdef"[byte & 15];
      }
      break;
    case Kind::kList: append_list(value); break;
    case Kind::kStruct:
      if (value.big_endian(4) != children_.size())
        throw std::runtime_error("a composite type has changed");
      for (ArrowColumn& child : children_) {
        value.take(4);  // its type
        child.append(value);
      }
  }
}

void ArrowColumn::append_list(ByteReader value) {
  if (value.big_endian(4) > 1) refuse("an array of several dimensions", "Cast it with to_jsonb.");
  value.take(8);
  if (!value.empty()) value.take(8);  // the bounds
  while (!value.empty()) children_[0].append(value);
}

/// A numeric is digits in base 10,000, of which the first counts 10,000^weight.
void ArrowColumn::append_decimal(ByteReader value) {
  constexpr const char* kHint = "Give --numeric=double or text, or cast it in the view.";
  constexpr int kPowers[] = {1, 10, 100, 1000, 10000};
  int count = value.big_endian(2);
  int weight = sign_extend(value.big_endian(2), 2);
  std::uint64_t sign = value.big_endian(2);
  value.take(2);
  if (sign > 0x4000) refuse("a numeric that is NaN or infinite", kHint);
  arrow::BasicDecimal256 wide;
  std::int64_t narrow = 0;                   // enough for most values, and much quicker
  int exponent = 4 * (weight + 1) + scale_;  // of ten, that the digits so far lack
  bool is_narrow = count <= 4;
  for (int i = 0; i < count; ++i) {
    int digit = value.big_endian(2);
    if (i == 0 && exponent - 3 + (digit > 9) + (digit > 99) + (digit > 999) > precision_) {
      refuse("a numeric that large in " + field_->type()->ToString(), kHint);
    }
    int kept = std::clamp(exponent, 0, 4);
    if (digit % kPowers[4 - kept] != 0)
      refuse("a numeric that precise in " + field_->type()->ToString(), kHint);
    if (is_narrow) {
      narrow = narrow * kPowers[kept] + digit / kPowers[4 - kept];
    } else {
      (wide *= kPowers[kept]) += digit / kPowers[4 - kept];
    }
    exponent -= kept;
  }
  if (is_narrow) wide = narrow;
  if (count > 0 && exponent > 0) wide = wide.IncreaseScaleBy(exponent);
  if (sign != 0) wide.Negate();
  values_.append(reinterpret_cast<const char*>(wide.native_endian_bytes()), width_);
}

void ArrowColumn::refuse(const std::string& what, const std::string& hint) const {
  throw std::runtime_error("Arrow and Parquet cannot hold " + what + ", which is in \"" +
                           field_->name() + "\"\nHINT: " + hint);
}

std::shared_ptr<arrow::ArrayData> ArrowColumn::data() const {
  arrow::BufferVector buffers = {nulls_ > 0 ? borrow(validity_.data(), validity_.size()) : nullptr};
  if (!offsets_.empty()) buffers.push_back(borrow(offsets_.data(), 4 * offsets_.size()));
  if (kind_ != Kind::kList && kind_ != Kind::kStruct)
    buffers.push_back(borrow(values_.data(), values_.size()));
  arrow::ArrayDataVector children;
  for (const ArrowColumn& child : children_) children.push_back(child.data());
  return arrow::ArrayData::Make(field_->type(), length_, std::move(buffers), std::move(children),
                                nulls_);
}

void ArrowColumn::clear() {
  length_ = nulls_ = 0;
  validity_.clear();
  values_.clear();
  if (!offsets_.empty()) offsets_.resize(1);
  for (ArrowColumn& child : children_) child.clear();
}

}  // namespace live_views::connect
