.PHONY: fuzzers fuzz test-fuzz

FUZZ = UNSPOOL_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) tests/fuzz/run.py $(BUILD)-fuzz

# Seeds are made with the ordinary build.
fuzzers: test-programs
	@scripts/install-packages fuzz
	@CC=clang scripts/configure $(BUILD)-fuzz -Db_sanitize=address,undefined -Db_lundef=false \
		-Doptimization=1 -Ddebug=false -Dwerror=false \
		-Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all -gline-tables-only'
	@ninja -C $(BUILD)-fuzz $(if $(ONLY),$(ONLY:%=tests/fuzz/%_fuzz),fuzzers)

fuzz: fuzzers ## fuzz each parser for SECONDS=60; ONLY='name ..' chooses
	@$(FUZZ) --seconds $(or $(SECONDS),60) $(ONLY)

test-fuzz: fuzzers ## a short run of each fuzzer, from its seeds alone
	@$(FUZZ) $(ONLY)
