from support.chunks import RECORDINGS


def write_seeds(folder):
    for name in "1.0-every-kind.spool", "1.0-stored.spool":
        data = (RECORDINGS / name).read_bytes()
        (folder / name).write_bytes(data)
        (folder / f"unmended-{name}").write_bytes(b"\0" + data[1:])
