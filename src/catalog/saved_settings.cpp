#include "catalog/saved_settings.hpp"

#include <array>
#include <string_view>

#include "catalog/live_view.hpp"

extern "C" {
#include "commands/seclabel.h"
}

namespace live_views::catalog {
namespace {

constexpr const char* kProvider = "live_views";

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
                               "quote_all_identifiers"};

ObjectAddress address_of(Oid view) { return {RelationRelationId, view, 0}; }

template <class Visit>
void for_each_setting(const char* settings, Visit visit) {
  char* lines = pstrdup(settings);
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
  const ObjectAddress address = address_of(view);
  SetSecurityLabel(&address, kProvider, label.data);
}

void forget_settings(Oid view) {
  const ObjectAddress address = address_of(view);
  SetSecurityLabel(&address, kProvider, nullptr);
}

const char* saved_settings(Oid view) {
  const ObjectAddress address = address_of(view);
  const char* label = GetSecurityLabel(&address, kProvider);
  return label == nullptr ? "" : label;
}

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
  apply_setting("search_path", "pg_catalog, pg_temp");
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
