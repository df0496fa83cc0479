#include "connect/format/transcoder.hpp"

#include <iconv.h>

#include "connect/format/field.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {

Transcoder::Transcoder(const std::string& encoding)
    : encoding_(encoding), converter_(iconv_open("UTF-8", encoding.c_str())) {
  if (converter_ == reinterpret_cast<iconv_t>(-1)) {
    throw std::runtime_error("unknown encoding " + excerpt(encoding));
  }
}

Transcoder::~Transcoder() { iconv_close(converter_); }

std::string_view Transcoder::convert(std::string_view text) {
  buffer_.resize(4 * text.size());
  char* input = const_cast<char*>(text.data());
  char* output = buffer_.data();
  std::size_t unread = text.size();
  std::size_t room = buffer_.size();
  if (iconv(converter_, &input, &unread, &output, &room) == static_cast<std::size_t>(-1)) {
    throw BadRecord("the text is not valid " + encoding_ + " at " + excerpt({input, unread}));
  }
  return {buffer_.data(), buffer_.size() - room};
}

}  // namespace live_views::connect
