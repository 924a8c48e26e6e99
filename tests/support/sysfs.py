"""A made-up /sys, for processors that the test machine is not."""

CORE_FORMAT = {
    "format/event": "config:0-7,32-35",
    "format/umask": "config:8-15",
    "format/inv": "config:23",
    "format/cmask": "config:24-31",
    "format/ldlat": "config1:0-15",
    "format/filter": "config2:4-7",
    "events/mem-loads": "event=0xcd,umask=0x1,ldlat=3",
}

SWITCH_FORMAT = """name: sched_switch
ID: 316
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:char prev_comm[16];\toffset:8;\tsize:16;\tsigned:0;

print fmt: "prev_comm=%s", REC->prev_comm"""


def make_sysfs(top, hybrid=False):
    slots = {"events/slots": "event=0x00,umask=0x4", "events/slots.scale": "2"}
    pmus = {
        "software": {"type": 1},
        "tracepoint": {"type": 2},
        "kprobe": {"type": 6, "format/retprobe": "config:0"},
        "uprobe": {"type": 7, "format/retprobe": "config:0"},
        "uncore": {
            "type": 12,
            "cpumask": "0,4",
            "format/event": "config:0-7",
            "format/core": "config1:0-3",
            "events/open": "event=0x11,core=?",
        },
    }
    if hybrid:
        pmus["cpu_core"] = {"type": 4, "cpus": "0-3", **CORE_FORMAT, **slots}
        pmus["cpu_atom"] = {"type": 10, "cpus": "4-5,7", **CORE_FORMAT}
    else:
        pmus["cpu"] = {"type": 4, **CORE_FORMAT, **slots}
    files = {
        f"bus/event_source/devices/{pmu}/{name}": text
        for pmu, contents in pmus.items()
        for name, text in contents.items()
    }
    tracepoints = {"sched:sched_switch": 316, "sched:sched_waking": 317, "r8152:tx": 400}
    files["kernel/tracing/available_events"] = "\n".join(tracepoints)
    for name, number in tracepoints.items():
        path = f"kernel/tracing/events/{name.replace(':', '/')}/format"
        files[path] = SWITCH_FORMAT.replace("316", str(number))
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{text}\n")
    return top
