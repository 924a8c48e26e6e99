"""What make install and make deb give, used as a stranger would use it."""

import collections
import gzip
import os
import pathlib
import re
import shlex
import sys

import pytest

from support.library import samples_in, unprivileged
from support.product import BUILD, ROOT, folded, info, jsonl, run, unspool
from support.programs import program

pytestmark = pytest.mark.unsanitized
WARNINGS = ("-Wall", "-Wextra", "-pedantic", "-Werror")


def install(*arguments, **variables):
    run("packaging/install", BUILD, *arguments, cwd=ROOT, env={**os.environ, **variables})


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    install(PREFIX=str(folder))
    return folder


def pkg_config(prefix, *options):
    environment = {**os.environ, "PKG_CONFIG_LIBDIR": str(prefix / "lib/pkgconfig")}
    return shlex.split(run("pkg-config", *options, "unspool", env=environment).stdout)


def build_example(prefix, compiler, name):
    source = prefix / "share/doc/unspool/examples" / name
    flags = pkg_config(prefix, "--cflags", "--libs")
    run(compiler, "-O2", *WARNINGS, source, *flags, "-o", source.stem)
    return f"./{source.stem}"


def commands():
    return re.findall(r"^  ([a-z]+)  +\w", unspool("--help").stdout.split("Examples")[0], re.M)


@pytest.mark.parametrize("language", [("gcc", "-xc", "-std=c99"), ("g++", "-xc++", "-std=c++11")])
def test_the_header_stands_alone(prefix, language):
    run(*language, *WARNINGS, "-fsyntax-only", prefix / "include/unspool.h")


def test_both_libraries_export_what_the_header_declares_and_nothing_else(prefix):
    def exported(*arguments):
        listing = run("nm", "--defined-only", "--extern-only", *arguments).stdout
        return set(re.findall(r"^\w+ [B-Za-z] ([^@\n]+)", listing, re.M))

    header = run("gcc", "-E", "-P", ROOT / "include/unspool.h").stdout
    declared = set(re.findall(r"^(?!typedef).*?\b(usp_\w+)\(", header, re.M))
    assert "usp_version" in declared
    assert exported("-D", prefix / "lib/libunspool.so") == declared
    assert exported(prefix / "lib/libunspool.a") == declared


def test_the_library_has_no_way_to_print_or_exit(prefix):
    listing = run("nm", "-D", "--undefined-only", prefix / "lib/libunspool.so").stdout
    used = set(re.findall(r" U ([^@\n]+)", listing))
    assert "malloc" in used
    assert not used & {"stdout", "printf", "puts", "perror", "exit", "abort", "__assert_fail"}


def test_the_abi_is_that_of_the_baseline():
    """After adding to the interface, run make abi-baseline."""
    def compare(description):
        pathlib.Path("present.abi").write_text(description)
        return run("abidiff", ROOT / "packaging/libunspool.abi", "present.abi", status=None)

    present = run(ROOT / "packaging/describe-abi", BUILD / "libunspool.so").stdout
    result = compare(present)
    assert result.returncode == 0, result.stdout
    moved = present.replace("layout-offset-in-bits='64'", "layout-offset-in-bits='96'")
    assert "offset changed" in compare(moved).stdout


def test_a_service_profiles_itself_and_python_reads_that(prefix):
    run(build_example(prefix, "g++", "service.cpp"))
    tenants = collections.Counter(
        sample.get("labels", {}).get("tenant") for sample in jsonl("service.spool")
    )
    assert tenants["large"] > tenants["small"] > 0
    for interval in (1, 2):
        assert b"handle_request" in gzip.open(f"service-{interval}.pprof").read()

    script = prefix / "share/doc/unspool/examples/top_functions.py"
    environment = {**os.environ, "LD_LIBRARY_PATH": str(prefix / "lib")}
    shown = run(sys.executable, script, "service.spool", "tenant=large", env=environment).stdout
    assert shown.startswith(f"{tenants['large']} samples\n") and "sort" in shown
    missing = run(sys.executable, script, "missing", env=environment, status=1)
    assert "cannot open missing" in missing.stderr


def test_a_jit_names_its_code_and_lines(prefix):
    printed = run(build_example(prefix, "gcc", "jit.c")).stdout
    stacks = folded("jit.spool")
    assert sum(int(line.split()[-1]) for line in printed.splitlines()) == sum(stacks.values())
    assert samples_in(stacks, "_start", "main", "scramble") >= 10
    leaves = [sample["frames"][0] for sample in jsonl("jit.spool")]
    names = [leaf["function"] for leaf in leaves if leaf["binary"] == "[jit]"]
    assert names == sorted(names) and set(names) == {"scramble", "shrink"}
    in_shrink = [leaf for leaf in leaves if leaf["function"] == "shrink"]
    places = {(leaf.get("file"), leaf.get("line")) for leaf in in_shrink}
    assert {("shrink.calc", 2), ("shrink.calc", 3)} & places
    assert all(file != "scramble.calc" for file, _ in places)


def test_the_static_library_links(prefix):
    flags = pkg_config(prefix, "--static", "--cflags", "--libs")
    flags[flags.index("-lunspool")] = "-l:libunspool.a"
    run("gcc", "-O2", ROOT / "examples/jit.c", *flags, "-Wl,--gc-sections", "-o", "jit")
    assert "libunspool" not in run("ldd", "jit").stdout
    assert ";scramble " in run("./jit").stdout


def assert_records_and_reports(root):
    """Returns what was preloaded."""
    installed = root / "bin/unspool"
    run("cp", program("library/scenes.cpp"), ".")
    script = "./scenes sorting; echo $LD_PRELOAD"
    result = unprivileged(installed, "record", "--", "sh", "-c", script)
    assert info("unspool.spool")["unwinder"] == "in-process"
    assert "churn" in unprivileged(installed, "report").stdout
    return pathlib.Path(result.stdout.split()[-1]).resolve()


def test_a_moved_installation_finds_its_parts_and_can_be_removed(open_folder):
    place = {"PREFIX": "/opt/nowhere", "DESTDIR": str(open_folder)}
    install(**place)
    root = open_folder / "opt/nowhere"
    assert "prefix=/opt/nowhere\n" in (root / "lib/pkgconfig/unspool.pc").read_text()
    assert assert_records_and_reports(root) == root / "lib/unspool/libunspool-preload.so"
    install("remove", **place)
    assert [path for path in root.rglob("*") if not path.is_dir()] == []


def test_the_package_works_and_depends_on_what_it_needs(open_folder):
    package = run("packaging/make-deb", BUILD, cwd=ROOT).stdout.strip()
    run("dpkg-deb", "--extract", package, "root")
    root = open_folder / "root/usr"
    assert assert_records_and_reports(root) == root / "lib/unspool/libunspool-preload.so"
    field = run("dpkg-deb", "-f", package, "Depends").stdout
    depends = {entry.split()[0] for entry in field.split(",")}
    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", root / "bin/unspool").stdout)
    owners = run("dpkg", "-S", *(f"*-linux-gnu/{name}" for name in needed)).stdout
    assert set(re.findall(r"^[\w.+-]+", owners, re.M)) == depends


def test_each_command_has_a_page_with_all_of_its_options(prefix):
    environment = {**os.environ, "MANPATH": str(prefix / "share/man"), "MANWIDTH": "200"}

    def page(name):
        result = run("man", "--warnings", name, env=environment)
        assert result.stderr == ""
        return result.stdout

    overview = page("unspool")
    assert "usp_profiler_start" in page("libunspool") and "record" in commands()
    for command in commands():
        assert f"unspool-{command}(1)" in overview
        options = re.findall(r"^  (?:-., |    )(--[\w-]+)", unspool(command, "--help").stdout, re.M)
        assert set(options) <= set(re.findall(r"--[\w-]+", page(f"unspool-{command}")))


def test_the_links_between_the_guides_work(prefix):
    links = [
        page.parent / target
        for page in (prefix / "share/doc/unspool").rglob("*.md")
        for target in re.findall(r"\]\(([\w./-]+\.(?:md|png))[#)]", page.read_text())
    ]
    assert len(links) > 20 and [link for link in links if not link.exists()] == []


def test_bash_completes(prefix):
    def offers(*words):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
        script += "_unspool; echo ${COMPREPLY[*]}"
        source = prefix / "share/bash-completion/completions/unspool"
        return run("bash", "-c", script, source, "unspool", *words).stdout.split()

    assert offers("re") == ["record", "report"]
    assert offers("record", "--unw") == ["--unwind"]
    assert offers("record", "--unwind", "in") == ["in-process"]
    assert "pprof" in offers("export", "--format", "=", "")
    assert offers("report", "some") == []


def test_zsh_completes(prefix):
    script = f"""
        zmodload zsh/zpty
        zpty shell zsh -f
        zpty -w shell 'fpath=({prefix}/share/zsh/site-functions $fpath); autoload compinit'
        zpty -w shell 'compinit -uD; unspool() {{ print -r -- "ran<$*>" }}'
        for line in $@; do
            zpty -w shell $line
            zpty -r shell output '*ran<[a-z]*>'
            print -r -- ${{output##*ran<}}
        done
        zpty -d shell
    """
    typed = ["unspool reco\t--unwi\tin\t", "unspool export --format ppr\t"]
    shown = run("zsh", "-fc", script, "zsh", *typed, timeout=60).stdout
    assert shown.splitlines() == ["record --unwind=in-process>", "export --format pprof>"]
