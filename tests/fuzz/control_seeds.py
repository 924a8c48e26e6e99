LINES = [
    'in "/a b" status-json set-rate cpu-clock 99 , set-period page-faults 0x10',
    'add-event sched:sched_switch filter "prev_pid == 1" remove-event off-cpu mark "a\\n\\"b"',
    "add-pid 1 remove-tid 2 add-cgroup a/b remove-all add-output - pause resume rotate dump stop",
]


def write_seeds(folder):
    for number, line in enumerate(LINES):
        (folder / str(number)).write_text(line)
