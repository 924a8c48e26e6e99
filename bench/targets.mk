.PHONY: bench

bench: test-programs ## measure beside other tools; ONLY='topic ..' chooses, ARGS goes to the topics
	@scripts/install-packages bench
	@UNSPOOL_BUILD=$(abspath $(BUILD)) $(PYTHON) bench/run.py $(ONLY) -- $(ARGS)
