import gzip

TEXTS = [
    "# hostname : a\nmy app 12/13 [003] U 1.000250: 500 cycles:u:\n"
    "\t7f00 f(int)+0x1f (inlined)\n  a.c:3 (inlined)\n\t7f00 main (/a (1)/app)\n  a.c:9\n"
    "\t10 La;::b->Lc;::d (/tmp/perf-1.map)\n\t0 [truncated: max-depth] ([unknown])\n\n",
    "     app  7  2.5: sched:sched_switch: prev_comm=a ffffffff81000000 f ([kernel.kallsyms])\n"
    "     app  7  2.6: PERF_RECORD_LOST lost 3\n",
    "app 7 1 cycles:           401000 main (/app)\n",
    "app;[truncated: max-depth];main;f 12\r\napp;main 3.5\r\n",
]


def write_seeds(folder):
    for number, text in enumerate(TEXTS):
        (folder / str(number)).write_bytes(text.encode())
    (folder / "gzip").write_bytes(gzip.compress(TEXTS[0].encode(), mtime=0))
    (folder / "utf-16").write_bytes((TEXTS[3] + "\U0001f525 1").encode("utf-16"))
