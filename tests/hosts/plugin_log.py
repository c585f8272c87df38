"""Reads what the plug-in says under TUNEMUL_LOG=info."""

import re
from collections import Counter

INFO = {"TUNEMUL_LOG": "info"}
TALLY = re.compile(
    r"tunemul: ran (?P<matmuls>\d+) of (?P<all_matmuls>\d+) matmuls \((?P<share>[\d.]+)% of "
    r"their arithmetic; (?P<single>\d+) at batch 1, largest batch (?P<largest>\d+), "
    r"(?P<experts>\d+) of experts\), (?P<attentions>\d+) of (?P<all_attentions>\d+) attentions, "
    r"and (?P<nodes>\d+) of (?P<all_nodes>\d+) nodes, in (?P<phases>\d+) phases of "
    r"(?P<graphs>\d+) graphs from (?P<plans>\d+) plans"
)


def tally(log):
    """Over all of the run's contexts."""
    total = Counter()
    for match in TALLY.finditer(log):
        counts = {name: int(value) for name, value in match.groupdict().items() if name != "share"}
        total["largest"] = max(total["largest"], counts.pop("largest"))
        total.update(counts)
    return total


def share_taken(log):
    """Of the matmuls' arithmetic, in the context in which it was least."""
    return min(float(match["share"]) for match in TALLY.finditer(log))


def all_is_ours(log):
    ran = tally(log)
    return ran["nodes"] == ran["all_nodes"] > 0 and "tunemul: left to ggml" not in log


def own_lines(log):
    return [line for line in log.splitlines() if line.startswith("tunemul: ")]
