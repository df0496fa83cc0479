PG_CONFIG ?= pg_config

EXTENSION = live_views
MODULE_big = live_views
VERSION_SCRIPT = build/live_views--0.1.0.sql
DATA_built = $(VERSION_SCRIPT)
REGRESS = $(basename $(notdir $(sort $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=live_views
ISOLATION = $(basename $(notdir $(sort $(wildcard test/isolation/specs/*.spec))))
ISOLATION_OPTS = --inputdir=test/isolation --load-extension=live_views

PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))
PG_MAJOR := $(shell $(PG_CONFIG) --version 2>/dev/null | sed -E 's/[^0-9]*([0-9]+).*/\1/')
OBJ_DIR ?= build/pg$(PG_MAJOR)
SOURCES := $(sort $(filter-out src/cli/%,$(shell find src -name '*.cpp')))
OBJS = $(SOURCES:src/%.cpp=$(OBJ_DIR)/%.o)
SHLIB_LINK = -lstdc++
EXTRA_CLEAN = build

# LLVM bitcode would only serve to inline our functions into queries, and none is called from one.
override with_llvm = no

ifneq ($(PGXS),)
include $(PGXS)

LIVE_VIEWS_CXXFLAGS = -std=c++20 -O2 -g -fPIC -fvisibility=hidden -fno-strict-aliasing -fwrapv \
	-Wall -Wextra -Werror -MMD -MP -D_GNU_SOURCE -Isrc -isystem $(includedir_server) \
	-idirafter $(includedir) $(EXTRA_CXXFLAGS)

$(OBJ_DIR)/%.o: src/%.cpp
	@mkdir -p $(@D)
	$(CXX) $(LIVE_VIEWS_CXXFLAGS) -c $< -o $@

$(VERSION_SCRIPT): $(sort $(wildcard sql/extension/*.sql))
	@mkdir -p $(@D)
	cat $^ > $@

# One library at the top serves every server version, so it is relinked when that changes.
$(shlib): build/linked-from
build/linked-from: FORCE
	@mkdir -p $(@D)
	@echo '$(OBJS)' | cmp -s - $@ || echo '$(OBJS)' > $@
.PHONY: FORCE

-include $(OBJS:.o=.d)
else
all install installcheck:
	$(error PostgreSQL's server headers were not found: install them or set PG_CONFIG)
endif

-include scripts/development.mk
