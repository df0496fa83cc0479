#pragma once

#include <optional>

#include "subscribe/publisher.hpp"
#include "worker/store/standby_notice.hpp"
#include "worker/store/stored_rows.hpp"
#include "worker/view/dataflow.hpp"

namespace live_views::worker {

/// The maintenance of one live view. Whatever goes wrong with it becomes its state, and no other's.
///
/// Each step calls the methods from `examine` to `finish`, each for all views before the next.
class View {
 public:
  View(Oid oid, Tables& tables, subscribe::Publisher& publisher)
      : oid_(oid), tables_(tables), publisher_(publisher) {}

  void note_catalog_changes(const CatalogChanges& changes);
  /// If in doubt, compares the view with the catalogs, and builds it anew if they differ. Returns
  /// whether it has let go of its tables or taken new ones.
  bool examine(Step& step);
  /// Lets go of the operators if the step changes so much that recomputing is cheaper.
  void weigh_changes(Step& step);
  void feed_tables(Step& step);
  /// Brings the stored rows up to the step, if it can. The inner views have finished.
  void finish(Step& step, const std::vector<View*>& inner_views);
  /// Lets go of the operators, and builds them anew at the next examination.
  void start_over(Step& step);
  /// Shares operators with other views, once it is loaded.
  void merge_into(SharedDataflow& shared);

  Oid oid() const { return oid_; }
  bool is_dropped() const { return dropped_; }
  /// Its operators may stand for another state of the catalogs or the tables than the step's.
  bool is_out_of_step() const {
    return dataflow_ && (in_doubt_ || dataflow_->is_behind() ||
                         (dataflow_->is_merged() && !dataflow_->is_loaded()));
  }
  bool wants_merge() const { return dataflow_ && dataflow_->wants_merge(); }
  /// It needs no step until the catalogs, its tables or its inner views change.
  bool is_at_rest() const;
  bool is_in_doubt() const { return in_doubt_; }
  /// It has held up the lane's other views, and is to move to the slow one.
  bool is_slow() const { return is_slow_; }
  const Definition* definition() const { return definition_ ? &*definition_ : nullptr; }
  std::span<const std::shared_ptr<Table>> tables() const;
  const Dataflow* dataflow() const { return dataflow_.get(); }
  /// Null unless it has operators.
  const StoredRows* stored_rows() const { return dataflow_ ? &*stored_ : nullptr; }
  const std::string& why_recomputed() const { return why_recomputed_; }

  const shared::ViewStatus& status() const { return status_; }
  /// Null unless the phase is `error`.
  const pg::Error* error() const;
  bool has_news() const { return has_news_; }
  void forget_news() { has_news_ = false; }

 private:
  using Phase = shared::Phase;

  // view_building.cpp
  void analyze(const Step& step, bool& rebuilt);
  void follow_partitions(Relation view, const catalog::Inputs& inputs, const Step& step);
  void build(Relation view, const catalog::Inputs& inputs, const Step& step);
  void discard();

  // view_resuming.cpp
  void look_for_voucher();
  void use_voucher(const Step& step);

  // view.cpp
  bool depends_only_on_tables() const;
  Phase advance(Step& step, const std::vector<View*>& inner_views);
  std::optional<Phase> advance_dataflow(Step& step);
  Phase give_up_dataflow(Step& step, const pg::Error& reason);
  bool was_cancelled_for_stalling() const;
  void update_status(const Step& step, Phase phase, const std::vector<View*>& inner_views);

  // view_storing.cpp
  int next_rest_after_error(const pg::Error& error);
  void store(Step& step);
  void bridge_load();
  RowQueue store_recomputed();
  void write(const engine::Delta& changes);

  Oid oid_;
  Tables& tables_;
  subscribe::Publisher& publisher_;

  std::optional<Definition> definition_;
  /// The step whose snapshot came before the definition's locks, and so cannot load it.
  uint64 defined_at_ = 0;
  /// Set if it is not to be maintained at all.
  std::optional<Phase> dormant_;
  bool in_doubt_ = true;
  bool must_rebuild_ = false;
  bool dropped_ = false;

  std::unique_ptr<Dataflow> dataflow_;
  std::optional<StoredRows> stored_;
  /// Empty if it is incremental.
  std::string why_recomputed_;
  TimestampTz dataflow_failed_at_ = 0;
  /// After a huge change: it is to be recomputed once before it loads again, or has been and the
  /// stored rows are still right.
  bool wants_bridge_ = false;
  bool bridged_ = false;
  /// An earlier worker has vouched for the stored rows, which may still hold.
  bool has_voucher_ = false;

  /// There has been input since the last attempt to store the result.
  bool stale_ = true;
  uint64 input_at_ = 0;
  TimestampTz rest_until_ = 0;
  bool rests_for_data_errors_ = false;
  /// When to try again even without input, or zero.
  TimestampTz retry_at_ = 0;
  /// If it is recomputed and reads a foreign table.
  TimestampTz poll_at_ = 0;
  std::optional<pg::Error> error_;
  /// That of an inner view or a foreign table.
  std::optional<pg::Error> input_error_;
  int timeouts_ = 0;
  bool runs_away_ = false;
  bool is_slow_ = false;

  shared::ViewStatus status_;
  StandbyNotice notice_{oid_};
  bool has_news_ = true;
};

}  // namespace live_views::worker
