.PHONY: test-vm guest

GUEST = UNSPOOL_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) tests/vm/guest.py

test-vm: test-programs ## run the capture tests on Debian's 6.1 kernel in qemu
	@scripts/install-packages vm
	@$(GUEST) $(PYTHON) -m pytest -m 'guest or also_in_guest' \
		$(or $(TESTS),$(shell grep -rlE 'mark\.(also_in_)?guest' --include='test_*.py' tests))

guest: test-programs ## run a shell command in that guest: RUN='unspool doctor'
	@scripts/install-packages vm
	@$(GUEST) sh -c "cd /tmp; $$RUN"

# The command reaches the shell through the environment, untouched by make.
override RUN := $(value RUN)
export RUN
