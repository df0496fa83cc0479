# Every case, with each of several other extensions preloaded before live_views and after it.

.PHONY: test-hooks

test-hooks: packages-test extension
	$(SYSTEM_PYTHON) -m pytest test/read/test_other_extensions.py -m '' $(PYTEST_OPTIONS)
