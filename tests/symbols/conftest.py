import pathlib

import pytest

from support.product import unspool


@pytest.fixture
def record():
    """Records a command into a.spool. A pid that it prints first has its perf map removed."""
    maps = []

    def record(*command, options=()):
        result = unspool("record", "-e", "cpu-clock", "-F", "1999", "-o", "a.spool", *options,
                         "--", *command)
        if result.stdout[:1].isdigit():
            maps.append(pathlib.Path(f"/tmp/perf-{result.stdout.split()[0]}.map"))
        return result

    yield record
    for path in maps:
        path.unlink(missing_ok=True)
