"""Public recordings from other machines, versions and writers."""

import collections
import re

from support import perf
from support.product import folded, info, jsonl, unspool


def test_every_recording_has_its_samples_from_a_file_a_pipe_and_a_pack():
    for path, counts in perf.corpus_recordings():
        unspool("import", path, "-o", "file.spool")
        unspool("import", "-", "-o", "pipe.spool", input=path.read_bytes(), text=False)
        unspool("pack", path, "-o", f"{path.name}.pack")
        assert info("file.spool")["samples"] == counts["SAMPLE"], path
        assert info("file.spool")["throttled"] == counts["THROTTLE"], path
        assert folded("pipe.spool") == folded(f"{path.name}.pack") == folded("file.spool"), path


def test_threads_times_and_binaries_agree_with_perf():
    compared = 0
    for name in ("quipper-callgraph-3.8", "simpleperf-generated_by_linux_perf", "quipper-i686-3.4",
                 "quipper-armv7.perf_3.14-3.8", "quipper-piped.target.throttled-3.4"):
        path = perf.corpus(f"perf-data/{name}.data")
        ours = {(each["tid"], each["time"]): each for each in jsonl(path, "--idle")}
        for sample in perf.script(path):
            our = ours[sample.tid, sample.time]
            assert our["period"] == sample.period
            # Old kernels give a thread that is exiting the id 0, which perf takes for the idler's.
            assert our["comm"] == sample.comm or sample.comm[0] == ":" or not sample.tid, sample
            assert len(our["frames"]) == len(sample.frames), (name, sample)
            for mine, theirs in zip(our["frames"], sample.frames):
                if theirs.binary.startswith("/") and not theirs.binary.endswith((".ko", ".map")):
                    assert mine["binary"] == theirs.binary, (name, sample)
                    compared += 1
    assert compared > 1000


def test_script_texts_have_the_samples_and_frames_of_their_lines():
    paths = sorted(perf.corpus("perf-script").glob("*.txt"))
    for path in paths:
        lines = [line for line in path.read_text().splitlines() if line and line[0] != "#"]
        heads = [line for line in lines if not line[0].isspace()]
        events = collections.Counter(re.search(r"(\S+): *$", line)[1] for line in heads)
        assert {each["name"]: each["samples"] for each in info(path)["events"]} == events, path
        arrows = sum(line.count("->") for line in lines if line.endswith(".map)"))
        frames = sum(len(each["frames"]) for each in jsonl(path, "--idle"))
        assert frames == len(lines) - len(heads) + arrows, path
    assert paths
