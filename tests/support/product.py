"""Runs the built product, and reads its output."""

import collections
import json
import os
import pathlib
import subprocess

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("UNSPOOL_BUILD", ROOT / "build"))
UNSPOOL = BUILD / "unspool"
IN_GUEST = bool(os.environ.get("UNSPOOL_IN_GUEST"))

# A sanitizer's finding must not look like one of the product's own exit statuses.
os.environ.setdefault("ASAN_OPTIONS", "exitcode=99:allocator_may_return_null=1")
os.environ.setdefault("UBSAN_OPTIONS", "halt_on_error=1:exitcode=99:print_stacktrace=1")


def run(*command, status=0, text=True, timeout=150, **options):
    """Runs a command and checks its exit status, unless `status` is None."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    result = subprocess.run([str(word) for word in command], text=text, timeout=timeout, **options)
    assert status in (None, result.returncode), (command, result.returncode, result.stderr)
    return result


def unspool(*arguments, **options):
    return run(UNSPOOL, *arguments, **options)


def tool(name):
    """A program built from tests/tools or tests/unit."""
    return BUILD / "tests" / name


def info(path, **options):
    return json.loads(unspool("info", "--json", path, **options).stdout)


def folded(path, *arguments):
    """Counts by stack; a stack is (comm, outermost, .., innermost)."""
    counts = collections.Counter()
    output = unspool("export", "--format", "folded", path, "-o", "-", *arguments).stdout
    for line in output.splitlines():
        stack, count = line.rsplit(" ", 1)
        counts[tuple(stack.split(";"))] += int(count)
    return counts


def jsonl(path, *arguments, kind="sample"):
    """The exported objects of one type, or all if `kind` is None."""
    output = unspool("export", "--format", "jsonl", path, "-o", "-", *arguments).stdout
    objects = (json.loads(line) for line in output.split("\n") if line)
    return [each for each in objects if kind in (None, each["type"])]
