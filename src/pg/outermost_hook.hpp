#pragma once

// A library that is loaded after ours, even in the middle of a session, wraps our hooks in its own.
// Some of ours must have the first and the last word, and so are installed again around those.

#include <array>
#include <utility>

#include "pg/postgres.hpp"

namespace live_views::pg {

/// Shared by our functions in one chain, so that they do not take each other for newcomers.
template <auto& hook>
inline std::remove_reference_t<decltype(hook)> own_hook = nullptr;
template <auto& hook>
inline int others_installed = 0;

/// The `standard` of a hook that only adds to what the server does.
inline constexpr auto kNoHook = [](auto... /*arguments*/) {};

/// Keeps `function` outermost in the chain of `hook`. It is given the next hook, or `standard` if
/// there is none, and then the hook's arguments. It runs again further in if a hook between
/// exchanges the first argument, so that must be harmless.
template <auto& hook, auto function, auto standard,
          class Hook = std::remove_reference_t<decltype(hook)>>
class OutermostHook;

template <auto& hook, auto function, auto standard, class Result, class Subject, class... Rest>
class OutermostHook<hook, function, standard, Result (*)(Subject*, Rest...)> {
 public:
  /// Does nothing unless another hook has been installed since the last call.
  static void install() {
    if (hook != own_hook<hook>) ++others_installed<hook>;
    if (count_ < kMostLayers &&
        std::exchange(wrapped_, others_installed<hook>) != others_installed<hook>) {
      next_[count_] = hook == nullptr ? static_cast<Hook>(standard) : hook;
      hook = layer_at(count_++);
    }
    own_hook<hook> = hook;
  }

 private:
  using Hook = Result (*)(Subject*, Rest...);
  static constexpr int kMostLayers = 16;

  struct Call {
    const Subject* subject;
    int layer;
  };

  static Hook layer_at(int layer) {
    static constexpr auto kLayers = []<int... kEach>(std::integer_sequence<int, kEach...>) {
      return std::array<Hook, kMostLayers>{
          [](Subject* subject, Rest... rest) { return enter(kEach, subject, rest...); }...};
    }
    (std::make_integer_sequence<int, kMostLayers>());
    return kLayers[layer];
  }

  /// An error leaves `current_` behind, but the next call comes in by a layer that is no lower.
  static Result enter(int layer, Subject* subject, Rest... rest) {
    if (subject == current_.subject && layer < current_.layer)
      return next_[layer](subject, rest...);
    const Call outer = std::exchange(current_, {subject, layer});
    if constexpr (std::is_void_v<Result>) {
      function(next_[layer], subject, rest...);
      current_ = outer;
    } else {
      Result result = function(next_[layer], subject, rest...);
      current_ = outer;
      return result;
    }
  }

  static inline std::array<Hook, kMostLayers> next_{};
  static inline int count_ = 0;
  static inline int wrapped_ = -1;
  static inline Call current_{};
};

}  // namespace live_views::pg
