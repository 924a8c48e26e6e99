"""Reads each exported format back, with the format's own tool where there is one."""

import collections
import json
import re
import xml.etree.ElementTree as ElementTree

from support.product import run, unspool

SVG = "{http://www.w3.org/2000/svg}"
PprofSample = collections.namedtuple("PprofSample", "values stack labels")
Box = collections.namedtuple("Box", "stack weight x width label")


def export(kind, path, *arguments):
    output = f"exported.{kind}"
    unspool("export", "--format", kind, path, "-o", output, *arguments)
    return output


def go_pprof(path, *arguments):
    return run("go", "tool", "pprof", "-symbolize=none", *arguments, path).stdout


def pprof_samples(path):
    """Stacks are outermost first, as (function, file, line)."""
    text = go_pprof(path, "-raw").split("\nSamples:\n")[1].split("\nMappings\n")[0]
    samples, locations = text.split("\nLocations")
    frames = {}
    for line in locations.split("\n")[1:]:
        start = re.match(r" *(\d+): 0x\w+ (M=\d+ )?| {13}", line)
        if start[1]:
            chain = frames[start[1]] = []
        frame = re.fullmatch(r"(.*) (\S*?):(\d+)(?::0)? s=0\(\)", line[start.end():])
        chain.append((frame[1], frame[2], int(frame[3])))
    found = []
    for line in samples.split("\n")[1:]:
        if sample := re.fullmatch(r" *(\d+) +(\d+): ([\d ]*)", line):
            stack = [frame for number in sample[3].split() for frame in frames[number]]
            found.append(PprofSample((int(sample[1]), int(sample[2])), stack[::-1], {}))
        else:
            found[-1].labels.update(re.findall(r"(\w+):\[(.*?)\](?= \w+:\[| *$)", line))
    return found


def pprof_stacks(path, column=0):
    counts = collections.Counter()
    for sample in pprof_samples(path):
        names = [name for name, *_ in sample.stack if name != "[no frames]"]
        counts[(sample.labels.get("comm"), *names)] += sample.values[column]
    return counts


def babeltrace(folder):
    result = run("babeltrace2", "--clock-seconds", "--no-delta", "-f", "loglevel", folder)
    return result.stdout.split("\n")[:-1], result.stderr


def ctf_texts(line, key):
    quoted = re.findall(rf'\b{key} = "((?:[^"\\]|\\.)*)"', line)
    return [re.sub(r"\\(.)", r"\1", text) for text in quoted]


def ctf_stacks(folder):
    counts = collections.Counter()
    for line in babeltrace(folder)[0]:
        for status in ctf_texts(line, "stack"):
            is_cut = status not in ("complete", "kernel-only", "as-given")
            cut = [f"[truncated: {status}]"] * is_cut
            counts[(ctf_texts(line, "comm")[0], *cut, *ctf_texts(line, "function")[::-1])] += 1
    return counts


def firefox_profile(path):
    with open(path, encoding="utf-8") as file:
        profile = json.load(file)
    for thread in profile["threads"]:
        for table in filter(lambda member: isinstance(member, dict), thread.values()):
            columns = [column for column in table.values() if isinstance(column, list)]
            assert {len(column) for column in columns} == {table["length"]}
        assert thread["samples"]["time"] == sorted(thread["samples"]["time"])
        assert all(library < len(profile["libs"]) for library in thread["resourceTable"]["lib"])
    assert len({thread["tid"] for thread in profile["threads"]}) == len(profile["threads"])
    return profile


def firefox_stacks(path):
    counts = collections.Counter()
    for thread in firefox_profile(path)["threads"]:
        stacks = {None: (thread["name"],)}
        table = thread["stackTable"]
        for index, (prefix, frame) in enumerate(zip(table["prefix"], table["frame"])):
            name = thread["funcTable"]["name"][thread["frameTable"]["func"][frame]]
            stacks[index] = (*stacks[prefix], thread["stringArray"][name])
        for stack, weight in zip(thread["samples"]["stack"], thread["samples"]["weight"]):
            counts[stacks[stack]] += weight
    return counts


def svg_boxes(path):
    """Each box's stack follows from the geometry alone. The first is the whole."""
    boxes, rows = [], collections.defaultdict(list)
    for group in ElementTree.parse(path).getroot().iter(SVG + "g"):
        title = re.fullmatch(r"(.*) \(([\d,]+) [\w ]+, [\d.]+%\)", group.findtext(SVG + "title"))
        x, y, width = (float(group.find(SVG + "rect").get(key)) for key in ("x", "y", "width"))
        below = [box for box in rows[y + 16] if box.x < x + width / 2 < box.x + box.width]
        assert len(below) == bool(boxes)
        assert not any(box.x + 0.02 < x + width and x + 0.02 < box.x + box.width for box in rows[y])
        stack = (*below[0].stack, title[1]) if below else ()
        weight = int(title[2].replace(",", ""))
        boxes.append(Box(stack, weight, x, width, group.findtext(SVG + "text")))
        rows[y].append(boxes[-1])
    return boxes


def svg_stacks(path):
    counts = collections.Counter()
    for box in svg_boxes(path)[1:]:
        counts[box.stack] += box.weight
        counts[box.stack[:-1]] -= box.weight
    return +counts
