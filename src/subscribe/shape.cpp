#include "subscribe/shape.hpp"

#include "catalog/saved_settings.hpp"

extern "C" {
#include "catalog/pg_enum.h"
#include "common/hashfn.h"
#include "utils/catcache.h"
}

namespace live_views::subscribe {
namespace {

constexpr int kMostLabels = 0xffff;

class ShapeDigest {
 public:
  explicit ShapeDigest(Oid view) {
    add_columns(view);
    if (depends_on_settings_) add_text(catalog::saved_settings(view));
    list_sort(labels_, list_oid_cmp);
  }

  /// The number of labels that it covers, which are the oldest, and the hash.
  Shape finish(int most_labels) {
    const int count = std::min(most_labels, list_length(labels_));
    for (int index = 0; index < count; ++index) {
      const Datum label = ObjectIdGetDatum(list_nth_oid(labels_, index));
      add_text(DatumGetCString(DirectFunctionCall1(enum_out, label)));
    }
    return Shape(count) << 32 | uint32(hash_);
  }

 private:
  void add_text(const char* text) {
    hash_ = hash_bytes_extended(reinterpret_cast<const unsigned char*>(text), strlen(text), hash_);
  }

  void add_columns(Oid relation) {
    for (AttrNumber number = 1;; ++number) {
      HeapTuple row = SearchSysCache2(ATTNUM, ObjectIdGetDatum(relation), Int16GetDatum(number));
      if (row == nullptr) return;
      const FormData_pg_attribute column = *reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row));
      ReleaseSysCache(row);
      if (column.attisdropped) continue;
      hash_ = hash_bytes_uint32_extended(number, hash_);
      add_text(NameStr(column.attname));
      add_type(column.atttypid);
    }
  }

  void add_labels(Oid type) {
    CatCList* rows = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
    for (int index = 0; index < rows->n_members; ++index) {
      const HeapTuple row = &rows->members[index]->tuple;
      labels_ = lappend_oid(labels_, reinterpret_cast<Form_pg_enum>(GETSTRUCT(row))->oid);
    }
    ReleaseSysCacheList(rows);
  }

  void add_type(Oid declared) {
    check_stack_depth();
    const Oid type = getBaseType(declared);
    hash_ = hash_bytes_uint32_extended(type, hash_);
    if (is_shown_one_way(type) || list_member_oid(examined_, type)) return;
    examined_ = lappend_oid(examined_, type);
    const Oid element = get_element_type(type);
    if (OidIsValid(element)) {
      add_type(element);
    } else if (type_is_enum(type)) {
      add_labels(type);
    } else if (get_typtype(type) == TYPTYPE_COMPOSITE) {
      add_columns(get_typ_typrelid(type));
    } else {
      depends_on_settings_ = true;
      if (type_is_multirange(type)) add_type(get_multirange_range(type));
      if (type_is_range(type)) add_type(get_range_subtype(type));
    }
  }

  static bool is_shown_one_way(Oid type) {
    switch (type) {
      case BOOLOID:
      case INT2OID:
      case INT4OID:
      case INT8OID:
      case NUMERICOID:
      case TEXTOID:
      case VARCHAROID:
      case BPCHAROID:
      case UUIDOID:
      case JSONBOID: return true;
      default: return false;
    }
  }

  uint64 hash_ = 0;
  List* labels_ = NIL;
  List* examined_ = NIL;
  bool depends_on_settings_ = false;
};

}  // namespace

Shape shape_of(Oid view) { return ShapeDigest(view).finish(kMostLabels); }

bool still_has_shape(Oid view, Shape shape) {
  return ShapeDigest(view).finish(int(shape >> 32)) == shape;
}

}  // namespace live_views::subscribe
