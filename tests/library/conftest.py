import pathlib
import tempfile

import pytest


@pytest.fixture
def open_folder(monkeypatch):
    """A working folder that any user can reach and write."""
    with tempfile.TemporaryDirectory(prefix="unspool-test-") as folder:
        pathlib.Path(folder).chmod(0o777)
        monkeypatch.chdir(folder)
        yield pathlib.Path(folder)
