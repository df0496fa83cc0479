#include "catalog/saved_settings.hpp"

#include <array>
#include <span>
#include <string_view>

#include "catalog/live_view.hpp"

extern "C" {
#include "catalog/pg_seclabel.h"
#include "commands/seclabel.h"
}

namespace live_views::catalog {
namespace {

constexpr const char* kProvider = "live_views";

constexpr const char* kPausedLine = "paused=on\n";

constexpr std::array kSaved = {"TimeZone",
                               "DateStyle",
                               "IntervalStyle",
                               "extra_float_digits",
                               "bytea_output",
                               "lc_monetary",
                               "lc_numeric",
                               "lc_time",
                               "default_text_search_config",
                               "timezone_abbreviations",
                               "xmlbinary",
                               "xmloption",
                               "array_nulls",
                               "standard_conforming_strings",
                               "transform_null_equals",
                               "quote_all_identifiers",
                               "live_views.refresh_interval"};

ObjectAddress address_of(Oid view) { return {RelationRelationId, view, 0}; }

const char* without_pause(const char* label) {
  return std::string_view(label).starts_with(kPausedLine) ? label + strlen(kPausedLine) : label;
}

void set_label(Oid view, const char* label) {
  const ObjectAddress address = address_of(view);
  SetSecurityLabel(&address, kProvider, label);
  CacheInvalidateRelcacheByRelid(view);
  CommandCounterIncrement();
}

/// The xmin of the row that describes an object in a catalog, or none.
TransactionId row_version(Oid catalog, Oid index, std::span<ScanKeyData> keys) {
  Relation rows = table_open(catalog, AccessShareLock);
  SysScanDesc scan =
      systable_beginscan(rows, index, true, nullptr, static_cast<int>(keys.size()), keys.data());
  HeapTuple row = systable_getnext(scan);
  const TransactionId version =
      row == nullptr ? InvalidTransactionId : HeapTupleHeaderGetRawXmin(row->t_data);
  systable_endscan(scan);
  table_close(rows, AccessShareLock);
  return version;
}

template <class Visit>
void for_each_setting(const char* settings, Visit visit) {
  char* lines = pstrdup(without_pause(settings));
  char* rest = nullptr;
  for (char* line = strtok_r(lines, "\n", &rest); line != nullptr;
       line = strtok_r(nullptr, "\n", &rest)) {
    char* value = strchr(line, '=');
    if (value != nullptr) *value++ = '\0';
    if (value == nullptr || std::ranges::find(kSaved, std::string_view(line)) == kSaved.end()) {
      ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
              errmsg("\"%s\" is not a setting that is saved with a live view", line),
              errhint("Write one name=value pair a line."));
    }
    visit(line, value);
  }
  pfree(lines);
}

void check_label(const ObjectAddress* object, const char* label) {
  if (object->classId != RelationRelationId || object->objectSubId != 0) {
    ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
            errmsg("only live views can have a label for \"%s\"", kProvider));
  }
  require_live_view(object->objectId);
  for_each_setting(label == nullptr ? "" : label, [](const char* name, const char* value) {
    set_config_option(name, value, PGC_USERSET, PGC_S_TEST, GUC_ACTION_SET, false, ERROR, false);
  });
  CacheInvalidateRelcacheByRelid(object->objectId);
}

}  // namespace

void install_label_provider() { register_label_provider(kProvider, check_label); }

void save_current_settings(Oid view) {
  StringInfoData label;
  initStringInfo(&label);
  for (const char* name : kSaved) {
    appendStringInfo(&label, "%s=%s\n", name, GetConfigOption(name, false, false));
  }
  set_label(view, label.data);
}

void forget_settings(Oid view) { set_label(view, nullptr); }

const char* saved_settings(Oid view) {
  const ObjectAddress address = address_of(view);
  const char* label = GetSecurityLabel(&address, kProvider);
  return label == nullptr ? "" : label;
}

bool is_paused(Oid view) { return std::string_view(saved_settings(view)).starts_with(kPausedLine); }

void set_paused(Oid view, bool paused) {
  if (is_paused(view) == paused) return;
  set_label(view, psprintf("%s%s", paused ? kPausedLine : "", without_pause(saved_settings(view))));
}

TransactionId refresh_version(Oid view) {
  std::array<ScanKeyData, 4> keys{};
  const auto match = [&](AttrNumber column, RegProcedure equal, Datum value) {
    ScanKeyInit(&keys[column - 1], column, BTEqualStrategyNumber, equal, value);
  };
  match(Anum_pg_seclabel_objoid, F_OIDEQ, ObjectIdGetDatum(view));
  match(Anum_pg_seclabel_classoid, F_OIDEQ, ObjectIdGetDatum(RelationRelationId));
  match(Anum_pg_seclabel_objsubid, F_INT4EQ, Int32GetDatum(0));
  match(Anum_pg_seclabel_provider, F_TEXTEQ, CStringGetTextDatum(kProvider));
  const TransactionId label = row_version(SecLabelRelationId, SecLabelObjectIndexId, keys);
  if (TransactionIdIsValid(label)) return label;
  // The view's own row moves at a refresh too, but also at every GRANT.
  match(Anum_pg_class_oid, F_OIDEQ, ObjectIdGetDatum(view));
  return row_version(RelationRelationId, ClassOidIndexId, std::span(keys).first(1));
}

void note_refresh(Oid view) { set_label(view, saved_settings(view)); }

void apply_setting(const char* name, const char* value) {
  if (strcmp(GetConfigOption(name, false, false), value) == 0) return;
  set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false);
}

void apply_settings(const char* settings) { for_each_setting(settings, apply_setting); }

Caller become_owner(Oid owner, const char* settings) {
  Caller caller{};
  GetUserIdAndSecContext(&caller.user, &caller.security_flags);
  SetUserIdAndSecContext(
      owner, caller.security_flags | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
  caller.settings_level = NewGUCNestLevel();
  apply_setting("search_path", kSearchPath);
  apply_setting("row_security", "on");
  apply_settings(settings);
  return caller;
}

Caller become_owner(Relation view) {
  return become_owner(view->rd_rel->relowner, saved_settings(RelationGetRelid(view)));
}

void leave_owner(const Caller& caller) {
  AtEOXact_GUC(false, caller.settings_level);
  SetUserIdAndSecContext(caller.user, caller.security_flags);
}

}  // namespace live_views::catalog
