"""Runs each cmocka program in tests/unit."""

import pytest

from support.product import ROOT, run, tool


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/unit/*.c")))
def test_unit(name):
    result = run(tool(name), status=None, errors="replace")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "[       OK ]" in result.stdout
