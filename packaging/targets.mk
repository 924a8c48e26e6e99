PREFIX ?= /usr/local
LIBDIR ?=
DESTDIR ?=

.PHONY: install uninstall deb abi-baseline test-threads

install: all ## install under PREFIX (/usr/local); DESTDIR and LIBDIR work as usual
	@PREFIX="$(PREFIX)" LIBDIR="$(LIBDIR)" DESTDIR="$(DESTDIR)" packaging/install $(BUILD)
	@echo "installed $(DESTDIR)$(PREFIX)/bin/unspool"

uninstall: all ## remove what `make install` put under PREFIX
	@PREFIX="$(PREFIX)" LIBDIR="$(LIBDIR)" DESTDIR="$(DESTDIR)" packaging/install $(BUILD) remove

deb: all ## build a Debian package in the build folder
	@scripts/install-packages deb
	@packaging/make-deb $(BUILD)

abi-baseline: test-programs ## accept the library's ABI as it is, after adding to it
	packaging/describe-abi $(BUILD)/libunspool.so >packaging/libunspool.abi

test-threads: ## run the library's stress test under TSan
	@scripts/install-packages build test
	@scripts/configure $(BUILD)-threads -Db_sanitize=thread -Db_lundef=false -Doptimization=0 \
		-Dwerror=false
	@meson compile -C $(BUILD)-threads unspool:executable unspool:shared_library
	UNSPOOL_BUILD=$(abspath $(BUILD)-threads) $(PYTHON) -m pytest tests/library -k stress $(TESTS)
