# A thin front for Meson. `make help` lists the targets.
BUILD ?= build
PYTHON ?= /usr/bin/python3
MESON_OPTIONS ?=
# Arguments for pytest, such as TESTS='-k pack'.
TESTS ?=
# Tests that run at once. Many of them wait, so it is one more than there are CPUs.
JOBS ?= $(shell echo $$(($$(nproc) < 8 ? $$(nproc) + 1 : 8)))

.PHONY: all configure test-programs test test-sanitized soak lint format clean help

all: configure ## build build/unspool
	@ninja -C $(BUILD)

configure:
	@scripts/install-packages build
	@scripts/configure $(BUILD) $(MESON_OPTIONS)

test-programs:
	@scripts/install-packages build test
	@scripts/configure $(BUILD) $(MESON_OPTIONS)
	@ninja -C $(BUILD) all test-programs

test: test-programs ## install what is missing and run the tests
	UNSPOOL_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -n $(JOBS) --dist loadfile $(TESTS)

test-sanitized: ## run the user-space tests under ASan and UBSan
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)-sanitized \
		MESON_OPTIONS='-Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1 -Ddebug=false -Dc_args=-g1' \
		TESTS="-m 'not privileged and not unsanitized' $(TESTS)"

soak: ## record for ten minutes under churn, changes and subscribers
	@$(MAKE) --no-print-directory test JOBS=0 TESTS='-m soak -s'

lint: test-programs ## check format, lint and types; FILES='a.c b.py' checks only those
	@scripts/install-packages lint
	@scripts/lint $(BUILD) $(FILES)

format: ## format the C sources
	@git ls-files -coz --exclude-standard '*.c' '*.h' '*.cpp' ':!bench/workloads' | xargs -0 clang-format -i

clean: ## remove what was built
	rm -rf $(BUILD) $(BUILD)-*

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' $(MAKEFILE_LIST) | awk -F'|' '{ printf "  %-16s%s\n", $$1, $$2 }'

include $(wildcard */targets.mk tests/*/targets.mk)
