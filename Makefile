PG_CONFIG ?= pg_config

EXTENSION = live_views
MODULE_big = live_views
EXTENSION_VERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" live_views.control)
# CREATE EXTENSION runs both, and ALTER EXTENSION UPDATE the second.
BASE_SCRIPT = build/live_views--0.1.0.sql
UPDATE_SCRIPT = build/live_views--0.1.0--$(EXTENSION_VERSION).sql
DATA_built = $(BASE_SCRIPT) $(UPDATE_SCRIPT)
REGRESS = $(basename $(notdir $(sort $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=live_views
ISOLATION = $(basename $(notdir $(sort $(wildcard test/isolation/specs/*.spec))))
ISOLATION_OPTS = --inputdir=test/isolation --load-extension=live_views

PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))
PG_MAJOR := $(shell $(PG_CONFIG) --version 2>/dev/null | sed -E 's/[^0-9]*([0-9]+).*/\1/')
OBJ_DIR ?= build/pg$(PG_MAJOR)
SOURCES := $(sort $(filter-out src/cli/% src/connect/%,$(shell find src -name '*.cpp')))

# PGXS would replace it with the compiler that built the server.
ifeq ($(origin CXX),environment)
override CXX := $(CXX)
endif

# A clean build is several times quicker with one translation unit for each folder. Whoever uses
# ccache is editing, and waits less with one for each file.
UNITS ?= $(if $(findstring ccache,$(CXX)),files,folders)
ifeq ($(UNITS),folders)
OBJS := $(patsubst %/,$(OBJ_DIR)/%.folder.o,$(sort $(dir $(SOURCES))))
else
OBJS := $(SOURCES:src/%.cpp=$(OBJ_DIR)/%.o)
endif
SHLIB_LINK = -lstdc++
EXTRA_CLEAN = build

# A newer compiler's warning must not stop a user's build. The makes that this one starts inherit it.
WERROR ?= $(if $(filter extension cli test% lint% bench% soak,$(MAKECMDGOALS)),yes,no)
export WERROR
WARNINGS = -Wall -Wextra $(if $(filter yes,$(WERROR)),-Werror)

CONFIGURE_CMAKE = CXX='$(CXX)' cmake -S . -B build/cmake --log-level=WARNING \
	-DPG_CONFIG=$$(command -v $(PG_CONFIG)) -DUNITS=$(UNITS) -DWERROR=$(WERROR)

# LLVM bitcode would only serve to inline our functions into queries, and none is called from one.
override with_llvm = no

ifneq ($(PGXS),)
include $(PGXS)

# A server from conda-forge names the compilers that built it, and their flags, but lacks them.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = gcc
CXX = g++
override CFLAGS =
endif

LIVE_VIEWS_CXXFLAGS = -std=c++20 -O2 -g -fPIC -fvisibility=hidden -fno-strict-aliasing -fwrapv \
	$(WARNINGS) -MMD -MP -D_GNU_SOURCE -Isrc -isystem $(includedir_server) \
	-idirafter $(includedir) -idirafter src/pg/fallback $(EXTRA_CXXFLAGS)

# Replaces the target's text, but keeps its time if the text is the same.
write_if_changed = mkdir -p $(@D); $(1) | cmp -s - $@ || $(1) > $@

$(OBJ_DIR)/%.o: src/%.cpp
	@mkdir -p $(@D)
	$(CXX) $(LIVE_VIEWS_CXXFLAGS) -c $< -o $@

$(OBJ_DIR)/%.folder.o: $(OBJ_DIR)/%.folder.cpp
	$(CXX) $(LIVE_VIEWS_CXXFLAGS) -c $< -o $@

.PRECIOUS: $(OBJ_DIR)/%.folder.cpp
$(OBJ_DIR)/%.folder.cpp: FORCE
	@$(call write_if_changed,printf '#include "%s"\n' $(patsubst src/%,%,$(sort $(wildcard $*/*.cpp))))

$(BASE_SCRIPT): FORCE
	@$(call write_if_changed,cat $(sort $(wildcard sql/extension/*.sql)))

$(UPDATE_SCRIPT): FORCE
	@$(call write_if_changed,cat $(sort $(wildcard sql/update/*.sql)))

# One library at the top serves every server version, so it is relinked when that changes.
$(shlib): build/linked-from
build/linked-from: FORCE
	@$(call write_if_changed,echo '$(OBJS)')

-include $(OBJS:.o=.d)

# The live-views program. `make WITH_CLI=no` leaves it out, and with it the need for CMake.
WITH_CLI ?= $(if $(wildcard src/cli/CMakeLists.txt),yes,no)
ifeq ($(WITH_CLI),yes)
all: build/cmake/live-views
install: install-cli
uninstall: uninstall-cli
endif

build/cmake/live-views: FORCE
	@$(CONFIGURE_CMAKE) >/dev/null
	+@cmake --build build/cmake --target live-views -- --no-print-directory

install-cli: build/cmake/live-views
	$(MKDIR_P) '$(DESTDIR)$(bindir)'
	$(INSTALL_PROGRAM) $< '$(DESTDIR)$(bindir)/live-views'

uninstall-cli:
	rm -f '$(DESTDIR)$(bindir)/live-views'

.PHONY: FORCE install-cli uninstall-cli
else
all install installcheck:
	$(error PostgreSQL's server headers were not found: install them or set PG_CONFIG)
endif

-include $(sort $(wildcard scripts/*.mk))
