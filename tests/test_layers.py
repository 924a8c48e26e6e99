"""Layers depend one way, in the order that docs/architecture.md gives."""

import re

from support.product import ROOT


def test_each_layer_includes_only_earlier_ones():
    section = (ROOT / "docs/architecture.md").read_text().split("## Layers")[1].split("\n## ")[0]
    layers = re.findall(r"^\| `(\w+)` \|", section, re.M)
    assert sorted(layers) == sorted(folder.name for folder in (ROOT / "src").iterdir())
    for rank, layer in enumerate(layers):
        for source in (ROOT / "src" / layer).rglob("*.[ch]"):
            used = set(re.findall(r'^#include "(\w+)/', source.read_text(), re.M))
            assert not used & set(layers[rank + 1:]), source
