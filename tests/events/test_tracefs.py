"""Finding tracepoints, with and without a mounted tracefs."""

import pathlib

import pytest

from support.events import WITH_TRACEFS, WITHOUT_TRACEFS, describe, fields, refusal
from support.product import run, unspool
from support.sysfs import make_sysfs


def test_names_patterns_terms_and_modifiers(tmp_path):
    events = describe("--sysfs", make_sysfs(tmp_path), "sched:*/period=1/,r8152:tx:k,s?hed:*ing")
    assert fields(events, "name", "kind", "type", "config", "sample_period", "exclude_user") == [
        ("sched:sched_switch/period=1/", 2, 2, 316, 1, 0),
        ("sched:sched_waking/period=1/", 2, 2, 317, 1, 0),
        ("r8152:tx:k", 2, 2, 400, 0, 1),
        ("sched:sched_waking", 2, 2, 317, 0, 0),
    ]


@pytest.mark.parametrize("text, words", [
    ("sched:sched_swich", "did you mean sched:sched_switch"),
    ("shed:sched_switch", "did you mean sched:sched_switch"),
    ("sched:x*", "no tracepoint matches"),
    ("sched:" + "x" * 5000, "no such event"),
    ("sched:sched_switch/period=9/", "records every hit"),
    ("sched:sched_switch:u", "records every hit"),
], ids=["name", "system", "pattern", "long", "period", "user"])
def test_refused_tracepoints(tmp_path, text, words):
    assert words in refusal("--sysfs", make_sysfs(tmp_path), text)


def test_a_kernel_without_tracefs(tmp_path):
    assert "CONFIG_EVENT_TRACING" in refusal("--sysfs", tmp_path, "sched:sched_switch")


@pytest.mark.privileged
@pytest.mark.parametrize("through", [
    WITH_TRACEFS,
    WITHOUT_TRACEFS,
    [*WITHOUT_TRACEFS, "strace", "-o", "/dev/null", "-e", "inject=fsopen:error=ENOSYS"],
], ids=["mounted", "detached", "namespace"])
def test_the_id_is_the_kernels_and_no_mount_is_left(through):
    truth = run(*WITH_TRACEFS, "cat", "/sys/kernel/tracing/events/sched/sched_switch/id").stdout
    mounts = pathlib.Path("/proc/self/mounts").read_text()
    [event] = describe("--open", 0, "sched:sched_switch", through=through)
    assert event["config"] == int(truth)
    assert pathlib.Path("/proc/self/mounts").read_text() == mounts


@pytest.mark.privileged
def test_every_field_of_every_tracepoint_is_understood():
    names = run(*WITH_TRACEFS, "cat", "/sys/kernel/tracing/available_events").stdout.split()
    paths = [f"/sys/kernel/tracing/events/{name.replace(':', '/')}/format" for name in set(names)]
    formats = run(*WITH_TRACEFS, "cat", *paths, errors="replace").stdout.splitlines()
    declared = [line for line in formats if line.startswith("\tfield:") and " common_" not in line]
    listed = unspool("list", "--fields", "tracepoint").stdout.splitlines()
    assert [line.split()[0] for line in listed if line[0] != " "] == sorted(set(names))
    assert sum(line[0] == " " for line in listed) == len(declared)
