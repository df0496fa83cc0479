// A library for the benchmark alone. It times a view's operators apart from decoding and storage:
// the tables' rows are fed from memory, interleaved, and the output is only summed up.

#include <array>
#include <fstream>

#include "engine/scheduler.hpp"
#include "eval/environment.hpp"
#include "eval/heap_reader.hpp"
#include "pg/nodes.hpp"
#include "pg/sql_function.hpp"
#include "plan/compile.hpp"
#include "plan/translate/server_plan.hpp"

extern "C" {
#include "rewrite/rewriteHandler.h"

PG_MODULE_MAGIC;
PGDLLEXPORT void _PG_init();  // NOLINT(*-identifier*)
}

namespace {

using namespace live_views;

/// Equal for equal multisets, in whatever order their rows come and go.
struct Digest {
  engine::Weight rows = 0;
  engine::Word hash = 0;

  void add(engine::Row row, engine::Weight weight) {
    rows += weight;
    hash += row.hash() * weight;
  }
  bool operator==(const Digest&) const = default;
};

class Sink final : public engine::Operator {
 public:
  explicit Sink(engine::OperatorPtr input) : Operator({std::move(input)}) {}
  std::string name() const override { return "Sink"; }
  std::string cost() const override { return "constant"; }
  Digest digest() const { return digest_; }

 private:
  void step(engine::Delta& /*output*/) override {
    for (const auto [row, weight] : input(0).output()) digest_.add(row, weight);
  }

  Digest digest_;
};

/// A table's rows, cut into one batch for each step.
struct Feed {
  engine::Source* source;
  std::vector<engine::Delta> batches;
};

Feed read_feed(scan::TableSource& source, BlockNumber steps) {
  Feed feed{&source, std::vector<engine::Delta>(steps)};
  eval::HeapReader reader(source.relation(), &source.columns());
  const std::uint64_t blocks = reader.blocks();
  reader.scan(0, blocks, [&](engine::Row row, ItemPointerData tid) {
    feed.batches[ItemPointerGetBlockNumber(&tid) * std::uint64_t{steps} / blocks].append(row, 1);
  });
  reader.close();
  return feed;
}

catalog::Inputs inputs_of(Oid view) {
  return pg::call([&] {
    Relation relation = relation_open(view, AccessShareLock);
    Query* query = pg::copy_node(get_view_query(relation));
    relation_close(relation, NoLock);
    return catalog::analyze_query(query);
  });
}

/// The memory of this process that is neither shared nor backed by a file.
std::int64_t private_bytes() {
  std::int64_t mapped = 0;
  std::int64_t resident = 0;
  std::int64_t shared = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> shared;
  return (resident - shared) * sysconf(_SC_PAGESIZE);
}

struct Measurement {
  double seconds = 0;
  std::int64_t state_bytes = 0;
  /// What the rows take that wait to be fed, and the whole process after the last.
  std::int64_t input_bytes = 0;
  std::int64_t process_bytes = 0;
  Digest digest;
};

Measurement feed_operators(const scan::PlanParts& plan, BlockNumber steps) {
  Measurement result;
  result.input_bytes = -private_bytes();
  engine::Scheduler scheduler;
  std::vector<Feed> feeds;
  for (const auto& table : plan.tables) feeds.push_back(read_feed(*table, steps));
  for (const auto& constant : plan.constants) scheduler.notify(*constant);
  result.input_bytes += private_bytes();
  const auto started = std::chrono::steady_clock::now();
  for (BlockNumber step = 0; step < steps; ++step) {
    for (Feed& feed : feeds) {
      feed.source->pending().append(feed.batches[step]);
      scheduler.notify(*feed.source);
    }
    scheduler.settle();
    eval::Environment::leave();
  }
  result.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  result.process_bytes = private_bytes();
  return result;
}

Measurement measure(Oid view, BlockNumber steps) {
  const scan::PlanParts parts =
      plan::compile(inputs_of(view).query, std::make_shared<eval::Environment>(GetUserId(), ""));
  const auto sink = std::make_shared<Sink>(parts.root);
  const std::vector<engine::OperatorPtr> operators = engine::operators_under(sink);
  Measurement result = feed_operators(parts, steps);
  result.digest = sink->digest();
  for (const engine::OperatorPtr& node : operators) {
    if (node->failure()) std::rethrow_exception(node->failure());
    const engine::Operator::Statistics& own = node->statistics();
    result.state_bytes += own.state_bytes;
    const std::string line = node->name() + ": " + std::to_string(own.changes) + " changes, " +
                             std::to_string(own.time.count() / 1'000'000) + " ms, " +
                             std::to_string(own.state_bytes >> 20) + " MB";
    pg::call([&] { elog(DEBUG1, "%s", line.c_str()); });
  }
  return result;
}

Digest digest_of_query(Oid view) {
  Digest digest;
  eval::query_rows(inputs_of(view), 0, [&](engine::Row row) { digest.add(row, 1); });
  return digest;
}

}  // namespace

void _PG_init() { plan::install_hooks(); }

// replay(view regclass, steps int, verify bool) returns the numbers of a `Measurement`.
LIVE_VIEWS_SQL_FUNCTION(replay) {
  const Measurement result = pg::entry([&] {
    const Measurement measured = measure(PG_GETARG_OID(0), PG_GETARG_INT32(1));
    if (PG_GETARG_BOOL(2) && measured.digest != digest_of_query(PG_GETARG_OID(0))) {
      throw std::logic_error("the operators' rows differ from the query's");
    }
    return measured;
  });
  TupleDesc columns = nullptr;
  get_call_result_type(fcinfo, nullptr, &columns);
  std::array values{Float8GetDatum(result.seconds), Int64GetDatum(result.state_bytes),
                    Int64GetDatum(result.input_bytes), Int64GetDatum(result.process_bytes)};
  std::array nulls{false, false, false, false};
  return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), values.data(), nulls.data()));
}
