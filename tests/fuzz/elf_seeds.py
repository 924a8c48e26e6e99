from support.product import run
from support.symbols import TINY, inlined_program


def write_seeds(folder):
    for number, flags in enumerate([(), ("-fcf-protection", "-Wl,-z,ibtplt")]):
        run("strip", "-g", inlined_program(*TINY, *flags), "-o", folder / str(number))
    run("llvm-objcopy", "--strip-sections", folder / "0", folder / "no-sections")
    run("xz", "--keep", folder / "0")
    section = f".gnu_debugdata={folder / '0.xz'}"
    run("objcopy", "--strip-all", "--add-section", section, folder / "0", folder / "mini")
