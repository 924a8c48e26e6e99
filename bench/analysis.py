"""report beside perf report, and on long recordings. An argument sets their millions of samples."""

import os
import pathlib

import measure
from measure import UNSPOOL, Command, Usage, Workload

REPEAT = measure.BUILD / "tests" / "repeat_recording"


def beside_perf() -> None:
    ours, theirs = measure.unspool_recording(measure.GXX), measure.perf_recording(measure.GXX)
    perf = measure.run(["perf", "report", "--stdio", "--no-inline", "-i", theirs])
    used = {"perf report --stdio --no-inline": perf} | measure.compare({
        "unspool report": [UNSPOOL, "report", ours],
        "unspool report --tree": [UNSPOOL, "report", "--tree", ours],
    })
    measure.print_table(
        "A report on the g++ workload",
        ["command", "time", "against perf", "memory"],
        [
            [name, measure.seconds(each.wall), measure.ratio(each.wall, perf.wall),
             measure.size(each.peak_memory)]
            for name, each in used.items()
        ],
    )


def repeated(workload: Workload, samples: int) -> pathlib.Path:
    path = measure.new_path(".spool")
    measure.run([REPEAT, measure.unspool_recording(workload), str(samples)], stdout=path)
    return path


def report_on(cores: int, *arguments: str | pathlib.Path) -> Usage:
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command: Command = ["taskset", "-c", cpus, UNSPOOL, "report", *arguments]
    return measure.run(command, capture=True)


def scaling_row(workload: Workload, samples: int) -> list[str]:
    path = repeated(workload, samples)
    one, two = report_on(1, path), report_on(2, path)
    tenth = report_on(1, path, "--time", "10%/5")
    path.unlink()
    if one.stdout != two.stdout:
        raise measure.Failure(f"one core and two give different reports of {workload.name}")
    return [
        workload.name, f"{samples / 1e6:g} M", f"{samples / one.wall / 1e6:.1f} M",
        f"{one.wall / two.wall:.2f}×", measure.size(two.peak_memory),
        measure.ratio(tenth.wall, one.wall),
    ]


def main(arguments: list[str]) -> None:
    given = [int(float(text) * 1e6) for text in arguments if text.replace(".", "", 1).isdigit()]
    # Writing the deeper stacks takes longer, so by default there are fewer of them.
    lengths = zip((measure.SQLITE, measure.PYTHON, measure.GXX),
                  given[:1] * 3 or [50_000_000, 10_000_000, 5_000_000], strict=True)
    beside_perf()
    measure.print_table(
        "unspool report on each workload's recording, repeated",
        ["stacks of", "samples", "a second on one core", "on two", "memory",
         "--time, for a tenth"],
        [scaling_row(workload, samples) for workload, samples in lengths],
    )
