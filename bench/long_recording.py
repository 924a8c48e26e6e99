"""Bytes a sample when a workload is repeated for a minute, so that names are paid for once."""

import measure
import recorders

BY_DEFAULT = False
SECONDS = 60
REPEAT = f'while ((SECONDS < {SECONDS})); do "$@"; done'


def main(arguments: list[str]) -> None:
    rows = []
    for workload in measure.chosen_workloads(arguments):
        path = measure.new_path()
        repeated = ("bash", "-ec", REPEAT, "bash", *workload.command)
        cost = recorders.cost_of(recorders.around(recorders.OURS, repeated, path))
        info = measure.info(path)
        ours = path.stat().st_size / info["samples"]
        # A minute would take gigabytes, and perf's samples are all of one size.
        once = measure.perf_recording(workload)
        perf = once.stat().st_size / recorders.perf_counts(once)[0]
        rows.append([workload.name, f"{info['samples']:,}", info["lost"], measure.size(cost.memory),
                     measure.size(ours), measure.size(perf), measure.ratio(ours, perf)])
    measure.print_table(
        f"Each workload repeated for {SECONDS} s, names included",
        ["", "samples", "lost", "memory", "bytes a sample", "perf, one run", "of perf's"], rows,
    )
