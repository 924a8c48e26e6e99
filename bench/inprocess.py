"""The signal handler's walk beside libunwind's and glibc's, and what preloading costs."""

import measure

PROCESSES = 300


def compare_walks() -> None:
    program = measure.compile_program(
        measure.ROOT / "bench" / "programs" / "own_walk.c",
        *(f"-I{measure.ROOT / folder}" for folder in ("include", "src")),
        str(measure.BUILD / "libunspool-core.a"),
        "-Wl,--gc-sections",
        "-lunwind",
    )
    rows = []
    for line in measure.run([program], capture=True).stdout.splitlines():
        frames, *walks = map(float, line.split())
        each = [measure.seconds(walk / frames / 1e9) for walk in walks]
        rows.append([f"{frames:.0f}", *each, measure.ratio(walks[0], walks[1])])
    headings = ["frames", "unspool", "unw_backtrace", "glibc backtrace", "of libunwind's"]
    measure.print_table("CPU time a frame, on the same stack with warm caches", headings, rows)


def compare_commands(workloads: list[measure.Workload]) -> None:
    rows = []
    for workload in workloads:
        path = measure.new_path(".spool")
        record = ["record", "--unwind", "in-process", *measure.SAMPLING, "-o", str(path), "--"]
        usage = measure.compare(
            {"alone": workload.command, "recorded": [measure.UNSPOOL, *record, *workload.command]}
        )
        summary = measure.info(path)
        rows.append(
            [
                workload.name,
                *(measure.seconds(each.cpu) for each in usage.values()),
                f"{summary['samples']:,}",
                measure.percent(summary["stacks"]["complete"], summary["samples"]),
                summary["lost"],
            ]
        )
    headings = ["workload", "CPU alone", "recorded, in all", "samples", "whole", "lost"]
    measure.print_table("--unwind in-process at 4999 Hz", headings, rows)


def main(arguments: list[str]) -> None:
    compare_walks()
    script = f"for i in $(seq {PROCESSES}); do /bin/true; done"
    processes = measure.Workload(f"{PROCESSES} processes", ("sh", "-c", script))
    chosen = measure.chosen_workloads(arguments) if arguments else [measure.PYTHON, processes]
    compare_commands(list(chosen))
