# The connectors' optional libraries, and the tests and benchmarks that need more than Debian has.

TOOL_CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/live_views
export ARROW_HOME ?= $(TOOL_CACHE)/arrow
ARROW_READER = $(TOOL_CACHE)/arrow-reader

conda_install = test -d $(1)/conda-meta || micromamba create --yes --quiet --prefix $(1) \
	--channel conda-forge $(2)

.PHONY: packages-connectors packages-peers arrow-library arrow install-arrow connector-peers \
	test-connectors test-connectors-all bench-connectors

packages-connectors:
	@scripts/install-packages build connectors

packages-peers:
	@scripts/install-packages build test connectors peers

# Debian has no Arrow. ARROW_HOME may name another installation, such as /usr.
arrow-library:
	@test -f $(ARROW_HOME)/include/parquet/arrow/reader.h || micromamba \
		$(if $(wildcard $(ARROW_HOME)/conda-meta),install,create) --yes --quiet --prefix $(ARROW_HOME) \
		--channel conda-forge libarrow=25 libparquet=25

arrow: arrow-library packages-connectors
	@$(CONFIGURE_CMAKE)
	+@cmake --build $(CMAKE_DIR) --target live-views-arrow -- --no-print-directory

install-arrow: arrow
	$(MKDIR_P) '$(DESTDIR)$(bindir)'
	$(INSTALL_PROGRAM) $(CMAKE_DIR)/live-views-arrow '$(DESTDIR)$(bindir)/live-views-arrow'

# Without micromamba or npm, the tests of Arrow and Parquet are skipped.
connector-peers: packages-peers
	@$(CONFIGURE_CMAKE)
	@if command -v micromamba >/dev/null && command -v npm >/dev/null; then \
		$(MAKE) --no-print-directory arrow && { $(call conda_install,$(TOOL_CACHE)/duckdb,duckdb-cli); } && \
		{ test -d $(ARROW_READER)/node_modules/apache-arrow || \
		npm install --silent --ignore-scripts --prefix $(ARROW_READER) apache-arrow@21; }; fi

configure-cmake: packages-connectors
lint-tidy: packages-connectors arrow-library
test-python: connector-peers

test-connectors: connector-peers extension
	$(SYSTEM_PYTHON) -m pytest test/connect $(PYTEST_OPTIONS)

# Also against MySQL, and against SeaweedFS as S3. That listens on every interface whatever it is
# told, so the tests run in a network namespace that has only loopback.
test-connectors-all: connector-peers extension
	$(call conda_install,$(TOOL_CACHE)/mysql,mysql-server)
	$(call conda_install,$(TOOL_CACHE)/seaweedfs,seaweedfs)
	unshare --net $$([ $$(id -u) = 0 ] || echo --map-current-user --keep-caps) \
		sh -c 'ip link set lo up && exec "$$@"' sh \
		$(SYSTEM_PYTHON) -m pytest test/connect -m 'slow or not slow' $(PYTEST_OPTIONS)

bench-connectors: connector-peers extension
	$(RUN_PYTHON) bench/ingest.py
