"""Runs the libFuzzer targets, NAME_fuzz.c in this folder, one on each CPU.

A target starts from the files in seeds/NAME/ and from those that `write_seeds(folder)` in
NAME_seeds.py makes. NAME.dict is its dictionary. All three are optional. An input that once found
a fault belongs among the seeds.
"""

import argparse
import concurrent.futures
import os
import pathlib
import re
import runpy
import subprocess
import sys
import tempfile

HERE = pathlib.Path(__file__).resolve().parent
SHORT_RUN = ("-seed=1", "-runs=100000", "-max_total_time=3")
# libFuzzer's entropic schedule takes more time than the larger targets themselves.
OPTIONS = ("-timeout=25", "-rss_limit_mb=2560", "-entropic=0")


def seed_folders(name, work):
    made = work / "seeds"
    made.mkdir()
    script = HERE / f"{name}_seeds.py"
    if script.exists():
        runpy.run_path(str(script))["write_seeds"](made)
    return [folder for folder in (made, HERE / "seeds" / name) if folder.exists()]


def fuzz(name, build, seconds):
    """Gives whether the target passed, and what to print."""
    findings = build / "findings"
    findings.mkdir(exist_ok=True)
    program = build / "tests" / "fuzz" / f"{name}_fuzz"
    with tempfile.TemporaryDirectory(prefix="unspool-fuzz-") as folder:
        work = pathlib.Path(folder)
        # Long runs build on one another; the short one is the same everywhere.
        corpus = build / "corpus" / name if seconds else work / "corpus"
        corpus.mkdir(parents=True, exist_ok=True)
        command = [program, *OPTIONS, f"-artifact_prefix={findings}/{name}-"]
        command += [f"-max_total_time={seconds}"] if seconds else SHORT_RUN
        command += [f"-dict={path}" for path in HERE.glob(f"{name}.dict")]
        try:
            command += [corpus, *seed_folders(name, work)]
        except (AssertionError, OSError) as error:
            return False, f"{name}: FAILED to make its seeds: {error}"
        result = subprocess.run(
            command, cwd=work, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE, errors="replace",
            env={**os.environ, "TMPDIR": folder, "XDG_CACHE_HOME": folder},
        )
    done = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", result.stderr, re.M)
    if result.returncode == 0 and done:
        return True, f"{name}: {int(done[1]):,} inputs, {int(done[2]):,} edges"
    report = [line for line in result.stderr.splitlines() if not re.match(r"#\d+\t", line)]
    advice = f"{name}: FAILED; to see it again, run {program} on the file named above"
    return False, "\n".join([*report[-70:], advice])


def main():
    known = sorted(path.name.removesuffix("_fuzz.c") for path in HERE.glob("*_fuzz.c"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=pathlib.Path)
    parser.add_argument("--seconds", type=int, help="for each target; without it, a short run")
    parser.add_argument("names", nargs="*", help=", ".join(known))
    options = parser.parse_intermixed_args()
    names = options.names or known
    passed = 0
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        runs = [pool.submit(fuzz, name, options.build.resolve(), options.seconds) for name in names]
        for run in runs:
            is_good, report = run.result()
            passed += is_good
            print(report, flush=True)
    print(f"{passed} passed, {len(names) - passed} failed")
    return 0 if passed == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
