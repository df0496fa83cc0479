# Benchmarks of the workers. For example: make bench-workers OPTIONS='--only drain'

.PHONY: bench-workers bench-harm bench-large-state bench-tpch-memory bench-width

bench-workers: extension
	$(RUN_PYTHON) bench/worker_costs.py $(OPTIONS)

bench-harm: extension
	$(RUN_PYTHON) bench/harm.py $(OPTIONS)

bench-large-state: extension
	$(RUN_PYTHON) bench/large_state.py $(OPTIONS)

bench-tpch-memory: extension
	$(RUN_PYTHON) bench/tpch_memory.py $(OPTIONS)

bench-width: extension
	$(RUN_PYTHON) bench/width.py $(OPTIONS)
