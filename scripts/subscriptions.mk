.PHONY: bench-subscriptions

demo: cli

bench-subscriptions: extension cli
	$(RUN_PYTHON) bench/subscriptions.py
