#pragma once

#include <array>
#include <memory>

#include "engine/row.hpp"
#include "pg/postgres.hpp"

namespace live_views::eval {

/// Evaluates a common kind of expression without the server: comparisons, sums and products of
/// integers, dates, timestamps and numerics, equality of text, and AND, OR and NOT over those.
///
/// It only knows the plain case. At a NULL, a NaN or an overflow it gives no answer, and the
/// server's interpreter takes that row, so every error and every rule for NULL remains the
/// server's.
class Kernel {
 public:
  /// Null if the expression has a part of another kind. It reads registers as a `Program`'s does,
  /// and has to outlive the kernel.
  static std::unique_ptr<Kernel> of(const Node* expression);

  /// Returns whether it has an answer. A numeric stays valid until the next run.
  bool run(const ParamExecData* registers, engine::Value& answer);

  struct Term;
  explicit Kernel(std::unique_ptr<Term> root);
  ~Kernel();

 private:
  std::unique_ptr<Term> root_;
  /// Room for a header and the five digits of any 64-bit number.
  std::array<engine::Word, 3> numeric_{};
};

}  // namespace live_views::eval
