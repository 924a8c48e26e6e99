"""Skipping rules and the closing tally, for all tests."""

import os
import signal

import pytest

from support.live import Background
from support.product import IN_GUEST

# Only the public recordings may be missing in CI; any other skip there hides a fault.
ALLOWED_SKIP = "UNSPOOL_CORPUS"


def pytest_configure():
    """Under nohup or in the background these are ignored, which programs would inherit."""
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(config, items):
    if config.option.markexpr != "soak":
        items[:] = [item for item in items if not item.get_closest_marker("soak")]
    if not IN_GUEST:
        items[:] = [item for item in items if not item.get_closest_marker("guest")]


def pytest_runtest_setup(item):
    if item.get_closest_marker("privileged"):
        if os.geteuid() != 0:
            pytest.skip("needs root: run `sudo make test`")
        if not os.path.exists("/sys/kernel/btf/vmlinux"):
            pytest.skip("needs a kernel with BTF")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") and ALLOWED_SKIP not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"


@pytest.fixture(autouse=True)
def private_folder(tmp_path, tmp_path_factory, monkeypatch):
    """Each test runs in a folder of its own, and none touches the user's caches."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def background():
    """Starts processes that end with the test."""
    started = Background()
    yield started
    started.close()


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter or hasattr(config, "workerinput"):
        return
    passed, failed, errors, skipped = (
        len(reporter.stats.get(key, [])) for key in ("passed", "failed", "error", "skipped")
    )
    tally = f"{passed} passed, {failed + errors} failed"
    print(f"{tally}, {skipped} skipped" if skipped else tally)
