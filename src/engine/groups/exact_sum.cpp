#include "engine/groups/exact.hpp"

namespace live_views::engine {

template <int kRadix>
void ExactSum<kRadix>::Delete::operator()(Exact<kRadix>* number) const noexcept {
  delete number;
}

template <int kRadix>
void ExactSum<kRadix>::add(const Exact<kRadix>& term, Weight weight) {
  if (excess_ == nullptr) excess_.reset(new Exact<kRadix>());
  *excess_ += weight == 1 ? term : term * Exact<kRadix>(weight);
  if (excess_->mantissa.is_zero()) excess_.reset();
}

template <int kRadix>
void ExactSum<kRadix>::add_slowly(Wide mantissa, int exponent, Weight weight) {
  Aligned rescaled = mantissa_;
  if (rescaled == 0 || (exponent < exponent_ && scale_up(rescaled, exponent_ - exponent))) {
    mantissa_ = rescaled;
    exponent_ = exponent;
    if (add_in_place(mantissa, exponent, weight)) return;
  }
  add(Exact<kRadix>(Aligned{mantissa_}, exponent_), 1);
  mantissa_ = 0;
  exponent_ = exponent;
  if (!add_in_place(mantissa, exponent, weight)) {
    add(Exact<kRadix>(Aligned{mantissa}, exponent), weight);
  }
}

template <int kRadix>
Exact<kRadix> ExactSum<kRadix>::total() const {
  Exact<kRadix> sum(Aligned{mantissa_}, exponent_);
  if (excess_ != nullptr) sum += *excess_;
  return sum;
}

template class ExactSum<2>;
template class ExactSum<kDecimalRadix>;

}  // namespace live_views::engine
