import shutil

import pytest

from support.product import ROOT, run


@pytest.mark.soak
@pytest.mark.timeout(1800)
def test_an_installation_outlives_its_clone(tmp_path):
    run("git", "clone", "--quiet", f"file://{ROOT}", "clone")
    run("make", "-C", "clone", "install", f"PREFIX={tmp_path}/prefix", timeout=1700)
    shutil.rmtree("clone")
    for unwinder in ("auto", "in-process"):
        work = ("awk", "BEGIN { for (i = 0; i < 3000000; i++) sum += i }")
        run("prefix/bin/unspool", "record", "--unwind", unwinder, "--", *work)
        assert "awk" in run("prefix/bin/unspool", "report").stdout
