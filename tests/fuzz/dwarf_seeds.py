from support.symbols import TINY, inlined_program

BUILDS = [
    ("gcc", "-gdwarf-2"), ("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-5"), ("gcc", "-gz"),
    ("gcc", "-flto"), ("clang", "-gdwarf-5", "-ffunction-sections"),
]


def write_seeds(folder):
    for number, (compiler, *flags) in enumerate(BUILDS):
        built = inlined_program(*TINY, *flags, compiler=compiler)
        (folder / str(number)).write_bytes(built.read_bytes())
