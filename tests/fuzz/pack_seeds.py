from pack.synthetic import Recording


def write_seeds(folder):
    for order, name in ("<", "little"), (">", "big"):
        recording = Recording(1, order, samples=6)
        (folder / f"{name}-pipe").write_bytes(recording.as_pipe())
        (folder / f"{name}-file").write_bytes(recording.as_file())
