"""unspool import beside perf script and samply. Arguments choose the workloads."""

import collections
import pathlib
import shutil
from collections.abc import Iterator

import measure
from measure import UNSPOOL, Command, Workload

PERF = "perf script --no-inline"
ENTRIES = ("_start", "_dl_start_user", "clone", "clone3", "__clone", "__clone3", "__GI___clone3")
CALLED_BY_ENTRY = "__libc_start_main"
# At times perf stops here, two frames short, which is not held against it.
CALLER_OF_MAIN = "__libc_start_call_main"
FAILURE_MARK = 2**64 - 1
VERDICTS = ("the same", "perf skips frames", "different")

Frame = tuple[int, str, str]  # offset, function, binary


def stacks_in_perf(data: pathlib.Path) -> Iterator[tuple[str, list[Frame]]]:
    """Each sample's thread and time, and its frames from the innermost."""
    text = measure.new_path(".txt")
    measure.run(["perf", "script", "--no-inline", "--no-demangle", "--ns", "--max-stack=10000",
                 "-F", "tid,time,ip,sym,dso", "-i", data], stdout=text)
    blocks = text.read_text(errors="replace").split("\n\n")
    text.unlink()
    for head, *lines in (block.strip("\n").split("\n") for block in blocks if block.strip()):
        fields = (line.split() for line in lines)
        yield head, [(int(each[0], 16), each[1], each[-1]) for each in fields]


def is_whole(frames: list[Frame]) -> bool:
    """A stripped program's entry has no name, but the function that it calls has."""
    names = [name for _, name, _ in frames[-2:]]
    if len(names) < 2 or frames[-1][0] == FAILURE_MARK:
        return False
    return names[1] in (*ENTRIES, CALLER_OF_MAIN) or names[0].startswith(CALLED_BY_ENTRY)


def is_same_frame(our: Frame, their: Frame) -> bool:
    """When perf unwinds, it shows each caller one byte before its return address."""
    return our[2] == their[2] and our[0] - their[0] in (0, 1)


def verdict(ours: list[Frame], theirs: list[Frame]) -> str:
    """Where perf falls back on frame pointers, it can step over frames and still reach the end."""
    if theirs[-1][1] == CALLER_OF_MAIN:
        ours = ours[:-2]
    remaining = iter(ours)
    if not all(any(is_same_frame(our, their) for our in remaining) for their in theirs):
        return "different"
    return "the same" if len(ours) == len(theirs) else "perf skips frames"


def compare_stacks(workload: Workload, data: pathlib.Path, recording: pathlib.Path) -> list[str]:
    """perf prints both sides, since an export gives it the imported frames as call chains."""
    exported = measure.new_path(".data")
    measure.run([UNSPOOL, "export", "--format", "perf", recording, "-o", exported])
    ours = dict(stacks_in_perf(exported))
    counts: collections.Counter[str] = collections.Counter()
    for key, frames in stacks_in_perf(data):
        counts["all"] += 1
        if is_whole(frames):
            counts["whole"] += 1
            counts[verdict(ours.get(key, []), frames)] += 1
    info = measure.info(recording)
    if info["samples"] != counts["all"]:
        raise measure.Failure(f"perf has {counts['all']} samples and unspool {info['samples']}")
    return [
        workload.name, f"{counts['all']:,}", f"{info['stacks']['complete']:,}",
        *(f"{counts[name]:,}" for name in ("whole", *VERDICTS)),
    ]


def time_readers(workload: Workload, data: pathlib.Path, recording: pathlib.Path) -> None:
    commands: dict[str, Command] = {
        PERF: (*PERF.split(), "-i", data),
        "unspool import": (UNSPOOL, "import", data, "-o", recording),
        "unspool import, no cached tables": (
            "env", "XDG_CACHE_HOME=/dev/null", UNSPOOL, "import", data, "-o", recording,
        ),
    }
    if shutil.which("samply"):
        profile = measure.new_path(".json.gz")
        commands["samply import, without names"] = (
            "samply", "import", "--save-only", "-o", profile, data,
        )
    usages = measure.compare(commands)
    measure.print_table(
        f"{workload.name}: a perf.data of {measure.size(data.stat().st_size)} with stack copies",
        ["reader", "time", "times as fast", "CPU", "memory"],
        [
            [name, measure.seconds(usage.wall), f"{usages[PERF].wall / usage.wall:.1f}",
             measure.seconds(usage.cpu), measure.size(usage.peak_memory)]
            for name, usage in usages.items()
        ],
    )


def main(arguments: list[str]) -> None:
    agreement = []
    for workload in measure.chosen_workloads(arguments) if arguments else [measure.GXX]:
        data, recording = measure.perf_recording(workload), measure.new_path(".spool")
        time_readers(workload, data, recording)
        agreement.append(compare_stacks(workload, data, recording))
    measure.print_table(
        "Stacks, compared address by address wherever perf's are whole",
        ["workload", "samples", "whole in unspool", "whole in perf", *VERDICTS],
        agreement,
    )
    if not shutil.which("samply"):
        print("\nsamply is left out: it is not on the PATH.")
