"""Runs the benchmarks: run.py [TOPIC].. [-- ARGUMENT..]

A topic is a module in this folder with `def main(arguments: list[str]) -> None`. One that sets
`BY_DEFAULT = False` runs only when it is named, or with the topic `all`.
"""

import importlib
import os
import pathlib
import platform
import re
import sys
import time
import traceback
from types import ModuleType

import measure


def find_topics() -> list[str]:
    sources = sorted(pathlib.Path(__file__).parent.glob("*.py"))
    return [path.stem for path in sources if re.search(r"^def main\(arg", path.read_text(), re.M)]


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text(), re.M)
    perf = measure.run(["perf", "--version"], capture=True).stdout.strip()
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} CPUs, "
        f"Linux {platform.release()}, {perf}, load {os.getloadavg()[0]:.1f}"
    )


def run_topic(topic: ModuleType, arguments: list[str]) -> bool:
    print(f"\n== {topic.__name__}", flush=True)
    started = time.monotonic()
    try:
        topic.main(arguments)
    except measure.Failure as failure:
        print(f"bench: {topic.__name__}: {failure}", file=sys.stderr)
        return False
    except Exception:  # The topics after it are still worth their figures.
        traceback.print_exc()
        return False
    print(f"== {topic.__name__} took {time.monotonic() - started:.0f} s", flush=True)
    return True


def run_chosen(words: list[str]) -> int:
    split = words.index("--") if "--" in words else len(words)
    named, arguments = " ".join(words[:split]).replace(",", " ").split(), words[split + 1:]
    known = find_topics()
    if named == ["all"]:
        named = known
    for name in named:
        if name not in known:
            print(f"bench: no topic '{name}'; use all or {', '.join(known)}", file=sys.stderr)
            return 2
    topics = [importlib.import_module(name) for name in named or known]
    print(describe_machine())
    results = [
        run_topic(topic, arguments)
        for topic in topics
        if named or getattr(topic, "BY_DEFAULT", True)
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(run_chosen(sys.argv[1:]))
