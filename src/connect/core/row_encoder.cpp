#include "connect/core/row_encoder.hpp"

#include <algorithm>
#include <cstring>

#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

constexpr std::size_t kMaxRememberedNames = 10000;

bool may_need_escapes(std::string_view text) {
  // Eight bytes at a time: a subtraction sets the high bit of a byte that is below its operand's.
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  std::uint64_t found = 0;
  for (std::uint64_t word = 0; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    found |= ((word - kOnes * ' ') | ((word ^ kOnes * '\\') - kOnes)) & ~word & kOnes * 0x80;
  }
  for (unsigned char c : text) found |= (c < ' ') | (c == '\\');
  return found != 0;
}

void append_copy_text(std::string& out, std::string_view text) {
  if (!may_need_escapes(text)) {
    out += text;
    return;
  }
  for (char c : text) {
    switch (c) {
      case '\\': out += "\\\\"; break;
      case '\t': out += "\\t"; break;
      case '\n': out += "\\n"; break;
      case '\r': out += "\\r"; break;
      default: out += c;
    }
  }
}

}  // namespace

std::size_t RowEncoder::column_of(std::size_t place, std::string_view name) {
  if (place >= recent_.size()) recent_.resize(place + 1);
  Match& match = recent_[place];
  if (match.name != name) {
    auto known = known_.find(name);
    if (known == known_.end()) {
      if (known_.size() == kMaxRememberedNames) known_.clear();
      known = known_.emplace(name, table_.match(name).value_or(kNoColumn)).first;
    }
    match.name = name;
    match.column = known->second;
  }
  return match.column;
}

const Shape& RowEncoder::match(const Record& record, bool only_key) {
  values_.assign(table_.columns.size(), nullptr);
  std::size_t place = 0;
  bool matched = false;
  for (const Field& field : record.fields) {
    std::size_t column = column_of(place++, field.name);
    if (column == kNoColumn) {
      if (skip_unknown_fields || only_key) continue;
      throw BadRecord("table " + table_.identifier + " has no column for the field " +
                      excerpt(field.name) + "; add one, or give --skip-unknown-fields");
    }
    if (values_[column]) {
      throw BadRecord("two fields go to the column " + table_.columns[column].identifier);
    }
    values_[column] = &field;
    matched = true;
  }
  for (const Field& field : record.extras) {
    std::size_t column = column_of(place++, field.name);
    if (column == kNoColumn || values_[column]) continue;
    values_[column] = &field;
    matched |= !field.name.starts_with('_') || only_key;
  }
  if (!matched) throw BadRecord("no field has a column in table " + table_.identifier);
  for (std::size_t column : key_) {
    const Field* value = values_[column];
    if (!value || value->kind == Kind::kNull || value->kind == Kind::kUnchanged) {
      throw BadRecord("the record has no value for the key " + table_.columns[column].identifier);
    }
  }
  shape_.resize(values_.size());
  for (std::size_t i = 0; i < values_.size(); ++i) {
    static constexpr Field kAbsent;
    if (only_key && std::find(key_.begin(), key_.end(), i) == key_.end()) values_[i] = &kAbsent;
    const Column& column = table_.columns[i];
    if (values_[i]) {
      shape_[i] = values_[i]->kind == Kind::kUnchanged ? 'k' : '1';
    } else {
      shape_[i] = column.has_default && !column.constant_default ? '0' : '1';
    }
  }
  return shape_;
}

std::optional<std::string_view> RowEncoder::value(std::size_t index) {
  const Column& column = table_.columns[index];
  if (!values_[index]) return column.constant_default;
  try {
    return spelling.respell(*values_[index], column, scratch_);
  } catch (const BadRecord& error) {
    throw BadRecord("column " + column.identifier + ": " + error.what());
  }
}

void RowEncoder::append(std::string& out, const Shape& shape) {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (shape[i] != '1') continue;
    if (std::optional<std::string_view> text = value(i)) {
      append_copy_text(out, *text);
    } else {
      out += "\\N";
    }
    out += '\t';
  }
  out.pop_back();
}

}  // namespace live_views::connect
