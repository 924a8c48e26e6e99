"""Counters, beside what perf would open and against a made-up sysfs."""

import re
import sys

import pytest

from support.events import describe, fields, refusal
from support.product import run, unspool
from support.sysfs import make_sysfs

SIMPLE = """cpu-clock task-clock page-faults faults minor-faults major-faults context-switches cs
    cpu-migrations migrations cgroup-switches alignment-faults emulation-faults cycles cpu-cycles
    instructions cache-references cache-misses branches branch-instructions branch-misses
    bus-cycles stalled-cycles-frontend idle-cycles-frontend stalled-cycles-backend
    idle-cycles-backend ref-cycles dummy""".split()
CACHES = [
    f"{cache}-{access}"
    for cache in ("L1-dcache", "LLC", "dTLB", "node")
    for access in ("loads", "load-misses", "stores", "store-misses", "prefetch-misses")
] + """L1-icache-load-misses L1-icache-prefetches iTLB-loads branch-loads branch-load-misses l1d
    L1-data-write-miss l1i-misses Data-TLB-speculative-read-refs btb-read L2-miss-store""".split()
DECORATED = """r1a8 rdeadbeef:u cycles:u cycles:k cycles:uk cycles:h cycles:p cycles:uppp cs:G
    cs:I cs:D cs:e cs/period=77/ cpu-clock/period=9/k cycles/config1=5,config2=0x6/ mem:0x1000
    mem:4096:x mem:0x1000/8:w mem:0x1000/2:rw:u mem:0x1000:u software/config=3/u""".split()
COMPARED = """type config config1 config2 bp_type exclude_user exclude_kernel exclude_hv
    exclude_idle exclude_host pinned exclusive precise_ip""".split()


def opened_by_perf(name):
    """perf prints the attr before it finds out whether the event exists."""
    log = run("perf", "stat", "-vv", "-e", name, "true", status=None).stderr
    assert "perf_event_attr:" in log, (name, log)
    block = log.split("perf_event_attr:")[1].split("-----")[0]
    return {key: int(value, 0) for key, value in re.findall(r"(\w+)(?: })? +(\d\w*)", block)}


@pytest.mark.unsanitized
@pytest.mark.parametrize("names", [SIMPLE, CACHES, DECORATED], ids=["simple", "cache", "decorated"])
def test_attrs_are_those_that_perf_opens(names, tmp_path):
    ours = describe("--sysfs", make_sysfs(tmp_path), ",".join(names))
    assert [event["name"] for event in ours] == names
    for event in ours:
        theirs = opened_by_perf(event["name"])
        assert {key: event[key] for key in COMPARED} == {
            key: theirs.get(key, 0) for key in COMPARED
        }, event["name"]


@pytest.fixture
def sysfs(tmp_path):
    return ["--sysfs", make_sysfs(tmp_path / "sys")]


def test_kinds_rates_and_levels():
    events = describe("task-clock/freq=99/, faults/period=0x10/u ,software/config=0/", "mem:8:w")
    assert fields(events, "kind", "freq", "sample_period", "has_explicit_level") == [
        (1, 1, 99, 0), (0, 0, 16, 1), (1, 0, 0, 0), (0, 0, 1, 0),
    ]
    assert events[1]["name"] == "faults/period=0x10/u"


@pytest.mark.parametrize("text, expected", [
    ("cpu/event=0x3c,umask=1,inv,cmask=2/", (4, 0x0280013C, 0, 0)),
    ("cpu/event=0x1c2/", (4, 0x1000000C2, 0, 0)),
    ("cpu/filter=15,ldlat=30/", (4, 0, 30, 0xF0)),
    ("cpu/mem-loads/", (4, 0x1CD, 3, 0)),
    ("cpu/ldlat=4,MEM-LOADS/pp", (4, 0x1CD, 4, 0)),
    ("cpu/event=mem-loads,umask=2/", (4, 0x2CD, 3, 0)),
    ("mem-loads/ldlat=64/", (4, 0x1CD, 64, 0)),
    ("slots:u", (4, 0x400, 0, 0)),
    ("r0x12", (4, 0x12, 0, 0)),
    ("cpu/r1a8/", (4, 0x1A8, 0, 0)),
    ("cpu/instructions,call-graph=dwarf/", (0, 1, 0, 0)),
    ("uncore/open,core=5/", (12, 0x11, 5, 0)),
])
def test_pmu_terms(sysfs, text, expected):
    events = describe(*sysfs, text)
    assert fields(events, "name", "type", "config", "config1", "config2") == [(text, *expected)]


def test_commas_and_slashes_inside_terms(sysfs):
    events = describe(*sysfs, "cpu/event=1,name='a,b/c'/u,cs,cpu/umask=2,name=plain/")
    assert fields(events, "name", "config") == [("a,b/c", 1), ("cs", 3), ("plain", 0x200)]


def test_a_hybrid_processor_has_a_site_for_each_kind_of_core(tmp_path):
    sysfs = make_sysfs(tmp_path, hybrid=True)
    events = describe("--sysfs", sysfs, "instructions,r3c,cpu_atom/cycles/,mem-loads:u,slots,cs")
    atom, core = "....xx.x", "xxxx...."
    assert fields(events, "name", "type", "config", "cpus") == [
        ("instructions", 0, 10 << 32 | 1, atom),
        ("instructions", 0, 4 << 32 | 1, core),
        ("r3c", 10, 0x3C, atom),
        ("r3c", 4, 0x3C, core),
        ("cpu_atom/cycles/", 0, 10 << 32, atom),
        ("cpu_atom/mem-loads/u", 10, 0x1CD, atom),
        ("cpu_core/mem-loads/u", 4, 0x1CD, core),
        ("slots", 4, 0x400, core),
        ("cs", 1, 3, "xxxxxxxx"),
    ]


@pytest.mark.parametrize("text, words", [
    ("cycels", "event 'cycels': this machine has no such event; did you mean cycles?"),
    ("cpu-clok:u", "did you mean cpu-clock"),
    ("mem-load", "did you mean mem-loads"),
    ("sched_switch", "did you mean sched:sched_switch"),
    ("cpuu/event=1/", "did you mean cpu"),
    ("iTLB-stores", "no such event"),
    ("mem_load_retired.l3_miss", "perf list --details"),
    ("cpu/umsk=1/", "did you mean umask"),
    ("cpu/nonsense=1/", "use cmask, event, filter, inv, ldlat, umask, period"),
    ("cpu/umask=256/", "umask can be at most 0xff"),
    ("cpu/umask=x/", "umask: 'x' is not a whole number"),
    ("cpu/event=1", "closing / is missing"),
    ("cpu/,/", "a term has no name"),
    ("cs/period=0/", "above 0"),
    ("uncore/open/", "write uncore/open,core=NUMBER/"),
    ("cycles:x", "no modifier 'x'"),
    ("cycles:pppp", ":ppp"),
    ("mem:0x10:rx", "no kind of access"),
    ("{cycles,instructions}:S", "without braces"),
    ("cs,,cs", "name is missing"),
    ("", "name is missing"),
    ("tracepoint/config=1/", "SYSTEM:NAME"),
    ("intel_pt/cyc,noretcomp/u", "perf record -e intel_pt/cyc,noretcomp/u -o - -- COMMAND | "
                                 "unspool import -"),
])
def test_bad_events(sysfs, text, words):
    assert words in refusal(*sysfs, text)


def test_listed_names_parse(sysfs):
    listed = describe(*sysfs, "--list", "pmu:cpu/", "--list", "sw", "--list", "sched:*")
    names = [entry["name"] for entry in listed]
    assert names[:3] == ["cpu/mem-loads/", "cpu/slots/", "cpu-clock"]
    assert names[-2:] == ["sched:sched_switch", "sched:sched_waking"]
    assert [event["name"] for event in describe(*sysfs, *names)] == names


def test_list_matches_aliases_and_says_when_nothing_does():
    assert unspool("list", "sw:cs").stdout.split()[:2] == ["context-switches", "software"]
    assert "nothing matches 'zzz'" in unspool("list", "zzz", status=1).stderr


@pytest.mark.privileged
def test_the_default_event_opens():
    [event] = describe("--open", 0, "--default")[:1]
    run("perf", "record", "-BN", "--no-bpf-event", "-o", "perf.data", "true")
    chosen_by_perf = run("perf", "evlist", "-i", "perf.data").stdout
    assert event["name"] == ("cycles" if "cycles" in chosen_by_perf else "cpu-clock")


@pytest.mark.privileged
@pytest.mark.parametrize("pid, text, words", [
    (0, "cpu-clock/freq=100000000/", "raise kernel.perf_event_max_sample_rate"),
    (2**22 + 1, "cpu-clock", "no process or thread 4194305"),
    (0, "mem:0x1001/8:w", "divides the address"),
    (0, "mem:0x1000:r", "use :rw"),
    (0, "software/config=999/", "this kernel lacks it"),
])
def test_why_an_event_does_not_open(pid, text, words):
    assert words in refusal("--open", pid, text)


@pytest.mark.guest
def test_refusals_name_the_setting_that_would_allow_it():
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    try:
        for level, pid, text, words in [
            (3, 0, "cs:u", "paranoid is 3; run as root, or run `sudo sysctl "
                           "kernel.perf_event_paranoid=2`"),
            (2, 0, "cs", "with :u, run as root, or run `sudo sysctl kernel.perf_event_paranoid=1`"),
            (1, -1, "cs", "kernel.perf_event_paranoid=0"),
            (1, 1, "cs", "task 1 belongs to another user"),
            (1, 0, f"uprobe:{sys.executable}:Py_Main", "probes need CAP_SYS_ADMIN"),
        ]:
            run("busybox", "sysctl", f"kernel.perf_event_paranoid={level}")
            assert words in refusal("--open", pid, text, through=nobody)
    finally:
        run("busybox", "sysctl", "kernel.perf_event_paranoid=3")
    assert "use -e cpu-clock" in refusal("--open", 0, "cycles")
