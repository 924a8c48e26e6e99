"""Runs tests/tools/describe_events, and commands with or without tracefs."""

from support.product import run, tool

PRIVATE_MOUNT = 'mount -t tracefs tracefs /sys/kernel/tracing 2>/dev/null; exec "$@"'
WITH_TRACEFS = ["unshare", "--mount", "sh", "-c", PRIVATE_MOUNT, "sh"]
WITHOUT_TRACEFS = ["unshare", "--mount", "sh", "-c", 'umount -a -t tracefs; exec "$@"', "sh"]


def describe(*arguments, through=(), **options):
    """One dictionary for each perf event that would be opened."""
    output = run(*through, tool("describe_events"), *arguments, **options).stdout
    blocks = [block.splitlines() for block in output.split("\n\n") if block]
    pairs = [[line.split("=", 1) for line in block] for block in blocks]
    return [{key: int(text) if text.isdigit() else text for key, text in each} for each in pairs]


def refusal(*arguments, through=(), **options):
    return run(*through, tool("describe_events"), *arguments, status=1, **options).stderr


def fields(events, *keys):
    return [tuple(event[key] for key in keys) for event in events]
