#include "worker/explain.hpp"

#include "shared/explain_reply.hpp"

namespace live_views::worker {
namespace {

using Fields = std::array<std::string, shared::ExplainReply::kFields>;

constexpr std::size_t kMaxDetail = 2000;

void append(shared::ExplainReply& reply, const Fields& fields) {
  std::string text;
  for (const std::string& field : fields) {
    const auto size = static_cast<int>(field.size());
    text.append(field.c_str(), pg_mbcliplen(field.c_str(), size, kMaxDetail)).push_back('\0');
  }
  if (reply.size + text.size() > reply.text.size()) return;
  std::ranges::copy(text, reply.text.begin() + reply.size);
  reply.size += text.size();
}

class Description {
 public:
  Description(shared::ExplainReply& reply, const Views& views, const StoredRows& stored)
      : reply_(reply), stored_(stored), users_(views.count_users()) {}

  /// Inputs come first. Returns the operator's id.
  std::size_t add(const engine::Operator& node, bool is_result = false) {
    if (const auto known = ids_.find(&node); known != ids_.end()) return known->second;
    std::string inputs;
    const auto add_input = [&](const engine::Operator& input) {
      const std::size_t id = add(input);
      inputs += (inputs.empty() ? "" : ",") + std::to_string(id);
    };
    for (const engine::OperatorPtr& input : node.inputs()) add_input(*input);
    for (const engine::Operator* nested : node.nested()) add_input(*nested);
    const std::size_t id = ids_.size() + 1;
    ids_.emplace(&node, id);
    const engine::Operator::Statistics& statistics = node.statistics();
    const auto& flow = is_result ? node.inputs().front()->statistics() : statistics;
    append(reply_, {std::to_string(id), '{' + inputs + '}', node.name(),
                    is_result ? stored_.note() : node.label().detail, node.cost(),
                    std::to_string(std::max(users_[&node], 1)),
                    std::to_string(is_result ? stored_.state_bytes() : statistics.state_bytes),
                    std::to_string(flow.rows), std::to_string(flow.changes),
                    std::to_string(statistics.time.count() / 1000) + " us"});
    return id;
  }

 private:
  shared::ExplainReply& reply_;
  const StoredRows& stored_;
  std::map<const engine::Operator*, int> users_;
  std::map<const engine::Operator*, std::size_t> ids_;
};

void describe(shared::ExplainReply& reply, const Views& views) {
  const View* view = views.find(reply.view);
  if (view == nullptr) return;
  if (const Operators* operators = view->operators()) {
    Description(reply, views, *operators->stored)
        .add(*operators->dataflow.operators().back(), true);
  } else if (const auto* recomputing = view->as<Recomputing>()) {
    append(reply, {"1", "{}", "Recompute", recomputing->reason, "the whole query", "1"});
  }
}

}  // namespace

void answer_explain_request(shared::Lane& lane, const Views& views) {
  if (lane.explain_request == DSM_HANDLE_INVALID || lane.has_moves) return;
  const dsm_handle handle = lane.explain_request.exchange(DSM_HANDLE_INVALID);
  dsm_segment* segment = pg::call([&] { return dsm_attach(handle); });
  if (segment == nullptr) return;
  auto& reply = *static_cast<shared::ExplainReply*>(dsm_segment_address(segment));
  // If the view has moved on, the caller asks its new lane.
  if (shared::is_own_view(reply.view)) {
    describe(reply, views);
    reply.done = true;
  }
  pg::call([&] {
    dsm_detach(segment);
    ConditionVariableBroadcast(&lane.database->stepped);
  });
}

}  // namespace live_views::worker
