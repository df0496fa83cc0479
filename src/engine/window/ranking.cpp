// Functions of a row's position alone.

#include <bit>

#include "engine/window/function.hpp"

namespace live_views::engine {
namespace {

Value ratio(Weight part, Weight whole) {
  const double share = whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
  return Value::of_word(std::bit_cast<Word>(share));
}

class Rank final : public WindowFunction {
 public:
  explicit Rank(Ranking kind) : kind_(kind) {}

  bool counts_peer_groups() const override { return kind_ == Ranking::dense_rank; }

  void mark(Impact& impact) override {
    const bool is_ratio = kind_ == Ranking::percent_rank || kind_ == Ranking::cume_dist;
    if (kind_ == Ranking::row_number) {
      impact.mark_after_imbalance({});
    } else if (is_ratio && impact.growth() != 0) {
      impact.mark_all();
    } else {
      mark_shifted_groups(impact);
    }
  }

  void add_result(PartitionView& view, Weight position, RowBuilder& out) override {
    switch (kind_) {
      case Ranking::row_number: return out.add(Value::of_integer(position + 1));
      case Ranking::rank: return out.add(Value::of_integer(view.peers(position).begin + 1));
      case Ranking::dense_rank: return out.add(Value::of_integer(view.group_number(position) + 1));
      case Ranking::percent_rank:
        return out.add(ratio(view.peers(position).begin, view.size() - 1));
      case Ranking::cume_dist: return out.add(ratio(view.peers(position).end, view.size()));
    }
  }

 private:
  /// The edits of one peer group shift all later groups, and for cume_dist that group too.
  void mark_shifted_groups(Impact& impact) const {
    const PartitionView& view = impact.view();
    Weight shift = 0;
    Weight shifted_from = 0;
    for (auto edit = impact.edits().begin(); edit != impact.edits().end();) {
      poll_interrupts();
      const SortedKey key = edit->key;
      const Span peers = view.rows().peers(view.order(), key);
      Weight growth = 0;
      for (; edit != impact.edits().end() && view.order().compare_keys(edit->key, key) == 0;
           ++edit) {
        growth += edit->weight;
      }
      const Weight boundary = kind_ == Ranking::cume_dist ? peers.begin : peers.end;
      if (shift != 0) impact.mark({shifted_from, boundary});
      shifted_from = boundary;
      shift += kind_ != Ranking::dense_rank ? growth
                                            : static_cast<Weight>(peers.size() + growth > 0) -
                                                  static_cast<Weight>(!peers.empty());
    }
    if (shift != 0) impact.mark({shifted_from, view.size()});
  }

  Ranking kind_;
};

/// The first buckets have one row more than the others.
class Ntile final : public WindowFunction {
 public:
  explicit Ntile(std::int64_t buckets) : buckets_(buckets) {}

  /// Only rows near the start of a bucket can change buckets.
  void mark(Impact& impact) override {
    const Weight size = impact.view().size();
    Weight shift = 0;
    Weight least = 0;
    Weight most = 0;
    for (const Impact::Edit& edit : impact.edits()) {
      shift += edit.weight;
      least = std::min(least, shift);
      most = std::max(most, shift);
    }
    if (buckets_ >= size) return impact.mark_all();
    for (std::int64_t bucket = 1; bucket < buckets_; ++bucket) {
      poll_interrupts();
      const Weight before = start_of(bucket, size);
      const Weight after = start_of(bucket, size + impact.growth());
      impact.mark({std::min(before, after - most), std::max(before, after - least)});
    }
  }

  void add_result(PartitionView& view, Weight position, RowBuilder& out) override {
    const Weight small = view.size() / buckets_;
    const Weight large_buckets = view.size() % buckets_;
    const bool in_large = position < large_buckets * (small + 1);
    const Weight bucket = in_large ? position / (small + 1) : (position - large_buckets) / small;
    out.add(Value::of_integer(bucket + 1));
  }

 private:
  Weight start_of(std::int64_t bucket, Weight size) const {
    return bucket * (size / buckets_) + std::min(bucket, size % buckets_);
  }

  std::int64_t buckets_;
};

}  // namespace

WindowFunctionPtr ranking(Ranking kind) { return std::make_unique<Rank>(kind); }

WindowFunctionPtr ntile(std::int64_t buckets) { return std::make_unique<Ntile>(buckets); }

}  // namespace live_views::engine
