"""Reads what the plug-in says under TUNEMUL_LOG=info."""

import re
from collections import Counter

INFO = {"TUNEMUL_LOG": "info"}
TALLY = re.compile(
    r"tunemul: ran (?P<products>\d+) products \((?P<single>\d+) at batch 1, largest batch "
    r"(?P<largest>\d+), (?P<experts>\d+) of experts, (?P<shared>\d+) on activations already "
    r"rounded\).*; (?P<attentions>\d+) attentions.*; (?P<scalings>\d+) scalings"
)


def tally(log):
    """Over all of the run's contexts."""
    total = Counter()
    for match in TALLY.finditer(log):
        counts = {name: int(value) for name, value in match.groupdict().items()}
        total["largest"] = max(total["largest"], counts.pop("largest"))
        total.update(counts)
    return total


def share_taken(log):
    return float(re.search(r"tunemul: took ([\d.]+)%", log)[1])


def own_lines(log):
    return [line for line in log.splitlines() if line.startswith("tunemul: ")]
