"""Builds programs against libunspool, and runs things as a user without privileges."""

import functools
import os
import pathlib
import shutil

from support.product import BUILD, ROOT, run
from support.programs import program

NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
WITHOUT_HOME = {"HOME": "/nonexistent", "XDG_CACHE_HOME": ""}


@functools.cache
def sanitizer_flags():
    """A program needs the sanitizers that the library was built with."""
    headers = run("objdump", "-p", BUILD / "libunspool.so").stdout
    names = {"libasan": "address", "libubsan": "undefined", "libtsan": "thread"}
    return tuple(f"-fsanitize={name}" for library, name in names.items() if library in headers)


def client(source, *flags):
    linking = (f"-I{ROOT}/include", f"-L{BUILD}", "-lunspool", f"-Wl,-rpath,{BUILD}")
    return program(source, *flags, *linking, *sanitizer_flags())


def plugins():
    """The environment that scenes.cpp needs."""
    def build(*flags):
        return str(program("library/plugin.c", "-shared", "-fPIC", *flags))

    return {
        "FIRST_PLUGIN": build(),
        "SECOND_PLUGIN": build("-DNAME=second_plugin", "-DFRAME_SIZE=104"),
    }


def unprivileged(*command, **options):
    """Runs a command as nobody, if this user can become that, and with no home to write to."""
    environment = {**os.environ, **WITHOUT_HOME, **options.pop("env", {})}
    return run(*(NOBODY if os.geteuid() == 0 else ()), *command, env=environment, **options)


def copy_here(path):
    """The build folder may be closed to other users."""
    return pathlib.Path(shutil.copy(path, ".")).absolute()


def samples_in(stacks, *functions):
    """The samples whose stacks have these functions, in this order from the outside."""
    def has_all(stack):
        rest = iter(stack)
        return all(function in rest for function in functions)

    return sum(count for stack, count in stacks.items() if has_all(stack))
