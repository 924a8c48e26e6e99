"""Builds the programs in tests/programs, once for each source, compiler and set of flags."""

import functools
import hashlib
import json
import os
import pathlib
import tempfile

from support.product import BUILD, IN_GUEST, ROOT, run

SOURCES = ROOT / "tests" / "programs"
CACHE = BUILD / "programs"
# As distributions build. Later flags override these.
DEFAULT_FLAGS = ("-O2", "-fomit-frame-pointer", "-D_GNU_SOURCE", "-pthread")
# Where the guest asks the host to compile; see tests/vm/guest.py.
COMPILER_PORT = "/dev/unspool-compiler"


@functools.cache
def program(source, *flags, compiler=None):
    """The path of the built program, named after `source`, which is relative to tests/programs.

    Tests share it: copy it before changing or deleting it.
    """
    flags = [str(flag) for flag in flags]
    compiler = compiler or ("g++" if str(source).endswith(".cpp") else "gcc")
    # The host cannot see a source or a library that a test made inside the guest.
    is_on_host = "/tmp/" not in " ".join([str(source), *flags]).replace(str(ROOT), "")
    if IN_GUEST and is_on_host:
        return _ask_host([str(source), flags, compiler])
    return build(source, flags, compiler)


def build(source, flags, compiler):
    source = SOURCES / source
    command = [compiler, *DEFAULT_FLAGS, str(source), *flags]
    inputs = [source, *sorted(SOURCES.rglob("*.h")), *(SOURCES / flag for flag in flags)]
    digest = hashlib.sha256(json.dumps(command).encode())
    for path in filter(os.path.isfile, inputs):
        digest.update(path.read_bytes())
    cache = pathlib.Path(tempfile.gettempdir()) / "programs" if IN_GUEST else CACHE
    built = cache / digest.hexdigest()[:16] / source.stem
    if not built.exists():
        built.parent.mkdir(parents=True, exist_ok=True)
        unfinished = built.with_suffix(f".{os.getpid()}")
        run(*command, "-o", unfinished, cwd=SOURCES)
        unfinished.rename(built)
    return built


def _ask_host(request):
    with open(COMPILER_PORT, "r+b", buffering=0) as port:
        port.write(json.dumps(request).encode() + b"\n")
        reply = json.loads(port.readline())
    assert "path" in reply, reply["error"]
    return pathlib.Path(reply["path"])
