#pragma once

#include <type_traits>

#include "pg/postgres.hpp"

namespace live_views::pg {

/// Walks a `List` of pointers to T, or of `Oid` or `int`, in a range-for. The list must not
/// change meanwhile. Has no destructor, so it is safe around calls that raise.
template <class T>
class Each {
 public:
  class Iterator {
   public:
    explicit Iterator(const ListCell* cell) : cell_(cell) {}
    auto operator*() const {
      if constexpr (std::is_same_v<T, Oid>) {
        return cell_->oid_value;
      } else if constexpr (std::is_same_v<T, int>) {
        return cell_->int_value;
      } else {
        return static_cast<T*>(cell_->ptr_value);
      }
    }
    Iterator& operator++() {
      ++cell_;
      return *this;
    }
    bool operator==(const Iterator&) const = default;

   private:
    const ListCell* cell_;
  };

  explicit Each(const List* list) : list_(list) {}
  Iterator begin() const { return Iterator(list_ == NIL ? nullptr : list_->elements); }
  Iterator end() const {
    return Iterator(list_ == NIL ? nullptr : list_->elements + list_->length);
  }

 private:
  const List* list_;
};

}  // namespace live_views::pg
