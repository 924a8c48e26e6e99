"""Runs perf, with a build-ID cache of its own, and finds the public recordings."""

import collections
import csv
import os
import pathlib
import re

import pytest

from support.product import run

Sample = collections.namedtuple("Sample", "comm tid time period event frames")
Frame = collections.namedtuple("Frame", "address function binary")
HEAD = re.compile(r" *(.*?) +(-?\d+) +(\d+)\.(\d{9}): +(\d+) +(\S+): *(.*)")
FRAME = re.compile(r"\s*([0-9a-f]+) (.*) \((.*)\)")


def environment():
    """perf and unspool both keep to the test's folder."""
    return {**os.environ, "HOME": os.getcwd(), "DEBUGINFOD_URLS": "", "PERF_PAGER": "cat"}


def perf(*arguments, **options):
    return run("perf", *arguments, env=environment(), errors="replace", **options)


def record(*command, options=("--call-graph", "dwarf"), output="perf.data", event="cpu-clock"):
    rate = () if "-c" in options else ("-F", 997)
    arguments = ("-q", "--no-bpf-event", "-e", event, *rate, *options, "-o", output)
    perf("record", *arguments, "--", *command)
    return pathlib.Path(output)


def parse_script(text):
    samples = []
    for line in filter(None, text.splitlines()):
        head = None if line.startswith("\t") else HEAD.fullmatch(line)
        if head:
            time = int(head[3]) * 10**9 + int(head[4])
            samples.append(Sample(head[1], int(head[2]), time, int(head[5]), head[6], []))
        if not head or head[7]:
            address, function, binary = FRAME.fullmatch(head[7] if head else line).groups()
            samples[-1].frames.append(Frame(int(address, 16), function, binary))
    return samples


SCRIPT = ("script", "--ns", "--no-inline", "--no-itrace", "--max-stack=10000",
          "-F", "comm,tid,time,period,event,ip,sym,dso")


def script(path, *arguments):
    """The samples as perf sees them; frames are innermost first."""
    return parse_script(perf(*SCRIPT, "-i", path, *arguments).stdout)


def corpus(name=""):
    if not os.environ.get("UNSPOOL_CORPUS"):
        pytest.skip("needs the public recordings in UNSPOOL_CORPUS")
    return pathlib.Path(os.environ["UNSPOOL_CORPUS"]) / name


def corpus_recordings():
    """Each public recording's path, and its counts of records by type."""
    with open(corpus("perf-data.tsv"), newline="") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            pairs = (each.split("=") for each in row["records"].split())
            counts = collections.Counter({name: int(count) for name, count in pairs})
            yield corpus("perf-data") / row["file"], counts
