# Benchmarks of the operators. For example: make bench-nexmark OPTIONS='q4 q9 --events 1000000'

.PHONY: bench-tpch bench-tpch-large bench-nexmark

REPLAY_LAYERS = $(foreach layer,catalog engine eval pg plan scan,$(OBJ_DIR)/$(layer)% $(OBJ_DIR)/src/$(layer)%)
build/replay.so: bench/nexmark/replay.cpp $(filter $(REPLAY_LAYERS),$(OBJS))
	$(CXX) $(filter-out -MMD -MP,$(LIVE_VIEWS_CXXFLAGS)) -shared -Wl,--gc-sections $^ -o $@

bench-nexmark: extension
	@$(MAKE) --no-print-directory build/replay.so
	PYTHONPATH=scripts:test:bench $(SYSTEM_PYTHON) -m nexmark build/replay.so $(OPTIONS)

bench-tpch: extension
	$(RUN_PYTHON) bench/tpch.py $(OPTIONS)

bench-tpch-large: extension
	$(RUN_PYTHON) bench/tpch.py --large 0.01 0.1 0.3 1 --scale 0.1 $(OPTIONS)
