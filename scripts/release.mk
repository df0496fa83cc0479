# Packages, and the runs that precede a release.

RELEASE = live_views-$(EXTENSION_VERSION)
CONDA_VERSIONS = 16 17 18
pg_config_of = $$(scripts/install-postgresql $(1))

.PHONY: dist deb test-all test-newest test-slow test-sanitized test-checked test-packages \
	test-update soak

dist:
	@mkdir -p build
	git archive --prefix=$(RELEASE)/ --output=build/$(RELEASE).zip HEAD

deb: packages-build
	@scripts/install-packages connectors deb
	@mkdir -p build
	scripts/make-deb $(EXTENSION_VERSION) build

test-all: test $(CONDA_VERSIONS:%=test-on-%)

test-on-%:
	$(MAKE) test-sql test-python PG_CONFIG=$(call pg_config_of,$*)

# What differs most between versions, and an upgrade to the newest.
NEWEST = $(call pg_config_of,$(lastword $(CONDA_VERSIONS)))
test-newest:
	$(MAKE) test-sql test-python PG_CONFIG=$(NEWEST) OLD_PG_CONFIG=$(PG_CONFIG) \
		PYTEST_OPTIONS='-k "test_cases or test_schema_changes or test_security or pg_upgrade"'

test-slow:
	$(MAKE) test-python PYTEST_OPTIONS='-m slow'

# The extension under AddressSanitizer and UBSan. Any report ends its process, and fails the test
# that reads the server's log. The server frees nothing when it exits, so leaks cannot be told from that.
SANITIZE = -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
SANITIZED = UNITS=folders EXTRA_CXXFLAGS='-O0 -g1 -D_GLIBCXX_ASSERTIONS $(SANITIZE)' \
	SHLIB_LINK='-lstdc++ $(SANITIZE)'
test-sanitized test-checked: export ASAN_OPTIONS = \
	detect_leaks=0:abort_on_error=1:verify_asan_link_order=0
test-sanitized test-checked: export UBSAN_OPTIONS = print_stacktrace=1:abort_on_error=1
test-sanitized test-checked: export SERVER_PRELOAD = \
	$(foreach library,libasan.so libstdc++.so,$(shell g++ -print-file-name=$(library)))

# The SQL tests and test/cases on the packaged server, which is quick enough for CI.
test-sanitized:
	$(MAKE) test-sql test-python $(SANITIZED) OBJ_DIR=$(OBJ_DIR)-sanitized \
		PYTEST_OPTIONS='$(or $(PYTEST_OPTIONS),-k test_cases.py --dist=load)'

# All tests, on a server that is built with assertions and so also checks its memory contexts.
CHECKED ?= test-sql test-python
test-checked:
	$(MAKE) $(CHECKED) $(SANITIZED) OBJ_DIR=build/checked PG_CONFIG=$(call pg_config_of,asserts)

test-packages: packages-test dist deb
	$(RUN_PYTHON) test/packages.py build/$(RELEASE).zip build/postgresql-*_$(EXTENSION_VERSION)_*.deb

# Builds the last release, which must be in this clone's history.
test-update: packages-test extension
	$(SYSTEM_PYTHON) -m pytest test/operations/test_released.py -m slow $(PYTEST_OPTIONS)

soak: extension
	$(RUN_PYTHON) test/soak.py $(SOAK_OPTIONS)
