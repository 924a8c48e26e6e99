import json
import shutil

import pytest

from analysis.profiles import write_stacks
from support.chunks import RECORDINGS
from support.product import unspool


@pytest.fixture(autouse=True)
def pair():
    write_stacks("before", {"main;parse": 5, "main;walk;walk": 4, "main;gone": 1})
    write_stacks("after", {"main;parse": 6, "main;walk;walk": 12, "main;walk;new": 2},
                 binary="/opt/shop-2")


def rows(*arguments):
    found = json.loads(unspool("diff", "--json", *arguments).stdout)["rows"]
    return [(row.get("function") or ";".join(row["stack"]), row["change"]) for row in found]


def test_shares_are_compared_whatever_the_length():
    assert unspool("diff", "before", "after").stdout.splitlines()[4:] == [
        "#  Change   Before    After  Function, by self",
        "  +20.00%   40.00%   60.00%  walk",
        "  -20.00%   50.00%   30.00%  parse",
        "  +10.00%    0.00%   10.00%  new",
        "  -10.00%   10.00%    0.00%  gone",
    ]


def test_by_total_by_stack_and_absolute():
    assert dict(rows("before", "after", "--total")) == {
        "walk": 30, "parse": -20, "new": 10, "gone": -10, "main": 0
    }
    assert rows("before", "after", "--stacks", "--percent-limit", "15") == [
        ("main;walk;walk", 20), ("main;parse", -20)
    ]
    assert rows("before", "after", "--absolute", "--limit", "1") == [("walk", 80)]


def test_filters_apply_to_both():
    assert dict(rows("before", "after", "--focus", "parse")) == {"parse": 0}


def test_copies_that_a_compiler_made_are_their_function():
    write_stacks("a", {"f.isra.0": 1, "f.cold": 1, "g(int) [clone .part.3]": 1, "x/a.part.Run": 1,
                       "r::h0123456789abcdef": 1})
    write_stacks("b", {"f.constprop.2": 2, "g(int)": 1, "x/a.part.Run": 1,
                       "r::hfedcba9876543210": 1})
    assert dict(rows("a", "b")) == {"f": 0, "g(int)": 0, "x/a.part.Run": 0, "r": 0}


def test_unnamed_code_is_matched_by_offset_only_within_one_build():
    same = RECORDINGS / "1.0-every-kind.spool"
    assert "shop+0x402000" in dict(rows(same, same, "--total"))
    assert "shop+?" in dict(rows(same, "after", "--total"))


def test_fail_above():
    unspool("diff", "before", "after", "--fail-above", "20")
    failed = unspool("diff", "before", "after", "--fail-above", "19.9%", "--limit", "1", status=1)
    assert "walk grew by 20.00 points" in failed.stderr
    empty = unspool("diff", "before", "after", "--fail-above", "50", "--focus", "gone", status=1)
    assert "nothing to compare in after" in empty.stderr


def test_the_default_is_the_last_two_recordings():
    shutil.copy("before", "unspool.spool.old")
    shutil.copy("after", "unspool.spool")
    assert rows() == rows("before", "after")
    assert "two recordings" in unspool("diff", "before", status=2).stderr
