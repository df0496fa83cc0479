# Targets for working on the extension. Each installs the Debian packages that it lacks and runs
# throwaway servers. They build through a second make, which finds a PostgreSQL installed meanwhile.

export PG_CONFIG
SYSTEM_PYTHON = /usr/bin/python3
RUN_PYTHON = PYTHONPATH=scripts:test $(SYSTEM_PYTHON)
JOBS := $(shell nproc)
CMAKE_DIR = build/cmake

CXX_FILES = $(shell find src test bench -name '*.[ch]pp')
TYPED_PYTHON = scripts/server $(shell find scripts bench -name '*.py')
SHELL_SCRIPTS = .ci/run scripts/install-packages scripts/install-postgresql scripts/make-deb scripts/tidy \
	docs/examples/page_views/run

.PHONY: packages-build packages-test packages-lint extension cli configure-cmake demo \
	test test-engine test-sql test-python test-random test-tpch test-tpcds \
	lint lint-format lint-tidy lint-scripts format bench bench-scaling

packages-build packages-test packages-lint: packages-%:
	@scripts/install-packages build $*

extension: packages-build
	@$(MAKE) --no-print-directory -j$(JOBS) all WITH_CLI=no

cli: packages-build
	@$(MAKE) --no-print-directory -j$(JOBS) $(CMAKE_DIR)/live-views

configure-cmake: packages-test
	@$(CONFIGURE_CMAKE)

demo: extension
	@$(RUN_PYTHON) scripts/demo.py

test: test-engine test-sql test-python

test-engine: configure-cmake
	cmake --build $(CMAKE_DIR) --parallel $(JOBS)
	ctest --test-dir $(CMAKE_DIR) --parallel $(JOBS) --output-on-failure --no-tests=error

test-sql: extension
	scripts/server once $(MAKE) --no-print-directory installcheck \
		|| { cat regression.diffs output_iso/regression.diffs 2>/dev/null; false; }

# A test waits about as long as it computes, and each process has servers of its own.
PYTEST_JOBS ?= 3
test-python: packages-test extension
	$(SYSTEM_PYTHON) -m pytest test --numprocesses=$(PYTEST_JOBS) --dist=loadfile $(PYTEST_OPTIONS)

# Long runs, which `make test` leaves out. For example: make test-tpch QUERIES='3 15'
SEEDS ?= 0 520
test-random: extension
	$(RUN_PYTHON) -m random_sql $(SEEDS)

test-tpch test-tpcds: test-%: extension
	$(RUN_PYTHON) -m tpc $* $(QUERIES)

bench: extension
	$(RUN_PYTHON) bench/pgbench_views.py

bench-scaling: extension
	$(RUN_PYTHON) bench/scaling.py $(CONSTRUCTS)

lint: lint-format lint-scripts lint-tidy

lint-format: packages-lint
	@clang-format --dry-run --Werror $(CXX_FILES)

lint-scripts: packages-lint
	$(SYSTEM_PYTHON) -m flake8 $(TYPED_PYTHON) test
	$(SYSTEM_PYTHON) -m mypy $(TYPED_PYTHON)
	shellcheck $(SHELL_SCRIPTS)
	checkstyle -c bench/nexmark/checkstyle.xml bench/nexmark/*.java

TIDY_FILES ?= $(filter %.cpp,$(CXX_FILES))
lint-tidy: packages-lint
	@scripts/tidy $(TIDY_FILES)

format: packages-lint
	@clang-format -i $(CXX_FILES)
