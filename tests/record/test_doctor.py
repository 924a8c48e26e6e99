"""What doctor says agrees with what record then does."""

import json
import os
import shutil

import pytest

from support.product import UNSPOOL, run, unspool

pytestmark = pytest.mark.privileged
NOBODY = 65534
RECORDINGS = {
    "unwind-kernel": ["--unwind", "kernel"],
    "unwind-copy": ["--unwind", "copy"],
    "unwind-fp": ["--unwind", "fp"],
    "kernel-time": ["-e", "cpu-clock:k"],
    "hardware-counters": ["-e", "cycles"],
    "tracepoints": ["-e", "sched:sched_switch"],
    "off-cpu": ["--off-cpu"],
}


@pytest.mark.parametrize("user", [0, NOBODY])
def test_doctor_agrees_with_record(user):
    shutil.copy(UNSPOOL, "unspool")
    os.chmod(".", 0o777)
    findings = json.loads(run("./unspool", "doctor", "--json", user=user).stdout)
    for name, options in RECORDINGS.items():
        result = run("./unspool", "record", *options, "-o", "-", "true",
                     user=user, status=None, text=False)
        assert findings[name]["works"] == (result.returncode == 0), name
    with open("/proc/sys/kernel/perf_event_paranoid") as level:
        assert findings["unwind-fp"]["works"] == (user == 0 or int(level.read()) <= 2)
    for name in ("unwind-kernel", "uprobes", "off-cpu"):
        assert findings[name]["works"] == (user == 0)
        assert user == 0 or "sudo" in findings[name]["problem"]


def test_doctor_speaks_plainly():
    assert "yes  unwind-kernel " in unspool("doctor").stdout
