"""Function names, the places where debug files are found, and files that must not be used."""

import functools
import http.server
import os
import pathlib
import re
import shutil
import threading

import pytest

from support import symbols
from support.product import run


@pytest.fixture
def app():
    """Stripped; what was taken out is in hidden.debug."""
    path = shutil.copy(symbols.inlined_program(), pathlib.Path("app").resolve())
    run("objcopy", "--only-keep-debug", path, "hidden.debug")
    run("strip", path)
    return path


def outer(path, *options, whole=None, **run_options):
    address = symbols.addresses_in(whole or symbols.inlined_program(), "secret_outer")[:1]
    return symbols.name(path, address, *options, **run_options)


def id_path(path):
    identity = symbols.build_id(path)
    return f"usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug"


def vacant(path):
    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    return path


def test_stripped_code_has_its_extent_and_no_name(app):
    named = outer(app)
    frame = named.frames[0]
    assert (frame.start, frame.size, "secret_outer") in symbols.functions("hidden.debug")
    assert frame.function == ""
    assert named.provenance == "none: stripped, and no debug file was found"


@pytest.mark.parametrize("place", [
    "app.debug", ".debug/app.debug", "root/{id}", "root/usr/lib/debug{app}.debug", "root/app.debug",
])
def test_debug_file_by_build_id(app, place):
    os.makedirs("root")
    os.rename("hidden.debug", vacant(place.format(id=id_path(app), app=app)))
    named = outer(app, "--symfs", "root")
    assert named.provenance == "debug file"
    assert named.frames[0].positions[-1].function == "secret_outer"


def test_debug_link_without_build_id(tmp_path):
    whole = symbols.inlined_program("-Wl,--build-id=none")
    run("objcopy", "--only-keep-debug", whole, "other.dbg")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=other.dbg", whole, "app")
    assert outer(tmp_path / "app", "--symfs", "/", whole=whole).frames[0].function == "secret_outer"

    with open("other.dbg", "ab") as file:
        file.write(b"x")
    named = outer(tmp_path / "app", "--symfs", "/", whole=whole)
    assert named.frames[0].function == ""
    assert "other.dbg: its checksum is not the one in .gnu_debuglink" in named.notices


def test_debug_file_of_another_build_is_refused_by_name(app):
    run("objcopy", "--only-keep-debug", symbols.inlined_program("-gdwarf-3"), "app.debug")
    named = outer(app)
    assert named.frames[0].function == ""
    assert f"not using {app}.debug: its build ID is not {symbols.build_id(app)}" in named.notices


def test_mini_debug_info(app):
    run("objcopy", "--strip-debug", "hidden.debug", "mini")
    run("xz", "mini")
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", app)
    named = outer(app)
    assert (named.frames[0].function, named.provenance) == ("secret_outer", ".gnu_debugdata")


@pytest.mark.parametrize("stripping", ["", "--strip-all", "--strip-sections"])
def test_the_known_alias_wins(stripping, tmp_path):
    whole = symbols.inlined_program("-shared", "-fPIC")
    run("llvm-objcopy", *stripping.split(), whole, "library")
    frame = symbols.name(tmp_path / "library", symbols.addresses_in(whole, "_tally_old")).frames[0]
    assert frame.function == "tally"


@pytest.mark.parametrize("flags", [
    "", "-Wl,-z,now", "-fcf-protection -Wl,-z,ibtplt", "-fuse-ld=lld", "-static",
])
def test_plt_entries(flags):
    path = symbols.inlined_program(*flags.split())
    listing = run("objdump", "-d", "-j", ".plt", "-j", ".plt.sec", "-j", ".plt.got", path).stdout
    if flags == "-static":
        jumps = [int(each, 16) for each in re.findall(r"^ +(\w+):.*jmp", listing, re.M)]
        found = {each.function for each in symbols.name(path, jumps).frames}
        assert {"strlen@plt", "memcpy@plt"} <= found
        return
    entries = {int(at, 16): name for at, name in re.findall(r"^(\w+) <(\w+@plt)>", listing, re.M)}
    assert "clock@plt" in entries.values()
    assert [each.function for each in symbols.name(path, entries).frames] == list(entries.values())


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, functools.partial(os.symlink, "/dev/zero")],
                         ids=["fifo", "folder", "device"])
def test_what_is_no_file_is_not_opened(app, make):
    make("app.debug")
    make("gone")
    assert outer(app, timeout=60).frames[0].function == ""
    assert "was not found" in outer(app, "--recorded-as", app.with_name("gone")).provenance


@pytest.mark.parametrize("target", ["{outside}", "../" * 20 + "{outside}"], ids=["absolute", "up"])
def test_links_do_not_leave_a_root(app, target):
    outside = app.with_name("hidden.debug")
    os.symlink(target.format(outside=outside), vacant(f"root/{id_path(app)}"))
    assert os.path.exists(f"root/{id_path(app)}")
    assert outer(app, "--symfs", "root").frames[0].function == ""
    # The same link does lead to the root's own file of that name.
    shutil.copy(outside, vacant(f"root{outside}"))
    assert outer(app, "--symfs", "root").frames[0].function == "secret_outer"


def test_cut_debug_file_costs_only_its_names(app):
    whole = pathlib.Path("hidden.debug").read_bytes()
    for size in range(0, len(whole), len(whole) // 12):
        pathlib.Path("app.debug").write_bytes(whole[:size])
        frame = outer(app).frames[0]
        assert frame.size and frame.function in ("", "secret_outer")


def test_debuginfod_only_when_asked(app, tmp_path):
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    os.rename("hidden.debug", vacant(f"served/buildid/{symbols.build_id(app)}/debuginfo"))
    handler = functools.partial(Handler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        environment = {
            **os.environ, "no_proxy": "127.0.0.1", "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
        }
        assert outer(app, env=environment).frames[0].function == "" and not requests
        named = outer(app, "--debuginfod", env=environment)
        server.shutdown()
    assert named.provenance == "debuginfod"
    assert named.frames[0].function == "secret_outer" and named.frames[0].positions
