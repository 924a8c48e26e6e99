from support.programs import program

SMALL = ("-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16")
NO_EH_FRAME = "-fno-asynchronous-unwind-tables"
SOURCES = [
    ("stacks/odd_frames.S", "-s"),
    ("stacks/variant.c", "-s"),
    ("stacks/variant.c", NO_EH_FRAME),
    ("stacks/variant.c", NO_EH_FRAME, "-g1", "-gz"),
    ("stacks/throws.cpp", "-s"),
]
SECTION_HEADERS_AT = 0x28


def write_seeds(folder):
    for number, source in enumerate(SOURCES):
        image = program(*source, *SMALL).read_bytes()
        (folder / str(number)).write_bytes(image)
        without = image[:SECTION_HEADERS_AT] + bytes(8) + image[SECTION_HEADERS_AT + 8:]
        (folder / f"{number}-no-sections").write_bytes(without)
