"""Joins the viewer's modules and style into its page, and writes that page as C source.

Usage: embed.py OUTPUT.c DEPFILE

It adds the script of the SVG export.

The script is neither minified nor rewritten beyond its import and export lines, so whoever
receives a page can read what it does.
"""

import base64
import hashlib
import pathlib
import re
import sys

FOLDER = pathlib.Path(__file__).resolve().parent
IMPORT = re.compile(r'^import (\{[\w\s,]+\}) from "\./(\w+)\.js";$', re.MULTILINE)
EXPORT = re.compile(r"^export ((?:async function|function\*?|class|const) (\w+))", re.MULTILINE)
FIELD = re.compile(r"\{\{(\w+)\}\}")
# Text that would end an inline element early, or change how the HTML parser reads it.
UNSAFE_INLINE = re.compile(r"</?script|</style|<!--", re.IGNORECASE)


class Sources:
    """Reads files and remembers which, for the build's dependencies."""

    def __init__(self) -> None:
        self.paths: list[pathlib.Path] = []

    def read(self, name: str) -> str:
        self.paths.append(FOLDER / name)
        return self.paths[-1].read_text(encoding="utf-8")


def join_modules(sources: Sources, entry: str) -> str:
    """One script with each module in a scope of its own, after the modules that it imports."""
    joined: dict[str, str] = {}

    def add(name: str, importers: list[str]) -> None:
        if name in importers:
            sys.exit(f"embed.py: modules import each other: {' > '.join(importers + [name])}")
        if name in joined:
            return
        text = sources.read(f"src/{name}.js")
        for _, imported in IMPORT.findall(text):
            add(imported, importers + [name])
        exports = ", ".join(exported for _, exported in EXPORT.findall(text))
        text = EXPORT.sub(r"\1", IMPORT.sub(r"const \1 = \2_js;", text))
        if unknown := re.search(r"^(import|export)\b.*", text, re.MULTILINE):
            sys.exit(f"embed.py: {name}.js: use named imports and exports, not: {unknown[0]}")
        joined[name] = f"const {name}_js = (() => {{\n{text}return {{ {exports} }};\n}})();\n"

    add(entry, [])
    return '\n"use strict";\n' + "\n".join(joined.values())


def policy_hash(inline: str) -> str:
    if unsafe := UNSAFE_INLINE.search(inline):
        sys.exit(f"embed.py: {unsafe[0]} cannot appear in the page's script or style")
    return "sha256-" + base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()


def c_string(name: str, text: str) -> str:
    def spell(byte: int) -> str:
        is_plain = 0x20 <= byte < 0x7F and chr(byte) not in '"\\?'
        return chr(byte) if is_plain else f"\\{byte:03o}"

    lines = ("".join(map(spell, line)) for line in text.encode().splitlines(keepends=True))
    return f"const char {name}[] =\n" + "\n".join(f'"{line}"' for line in lines) + ";\n"


def main(output: str, depfile: str) -> None:
    sources = Sources()
    script = join_modules(sources, "main")
    style = "\n" + sources.read("page.css")
    fields = {
        "script": script,
        "style": style,
        "script_hash": policy_hash(script),
        "style_hash": policy_hash(style),
    }
    before, after = (
        FIELD.sub(lambda match: fields[match[1]], half)
        for half in sources.read("page.html").split("{{data}}")
    )
    pathlib.Path(output).write_text(
        '#include "export/svg_controls.h"\n#include "view/page_template.h"\n'
        + c_string("svg_controls", join_modules(sources, "svg_controls"))
        + c_string("page_before_data", before)
        + c_string("page_after_data", after)
    )
    inputs = " ".join(str(path).replace(" ", "\\ ") for path in sources.paths)
    pathlib.Path(depfile).write_text(f"{output}: {inputs}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
