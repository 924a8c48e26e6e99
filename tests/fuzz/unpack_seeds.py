from pack import reference
from pack.synthetic import Recording
from support.product import unspool


def write_seeds(folder):
    for order, name in ("<", "little"), (">", "big"):
        data = Recording(1, order, samples=6).as_file()
        pack = unspool("pack", input=data, text=False).stdout
        (folder / f"{name}-pack").write_bytes(pack)
        (folder / f"{name}-columns").write_bytes(reference.inflate(next(reference.blocks(pack))))
