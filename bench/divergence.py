"""The KL divergence between two runs of llama-perplexity, from the files that they write.

The program can print that figure itself, but it exits without flushing its log, so on a busy
machine the last lines are sometimes lost.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MAGIC = b"_logits_"
SCALE_WORDS = 4  # each token's row starts with a scale and a minimum, as two floats


def log_probabilities(path: Path) -> NDArray[np.float64]:
    """Of a file from --kl-divergence-base: a row for each token that was scored."""
    data = path.read_bytes()
    assert data.startswith(MAGIC), f"{path} holds no log-probabilities"
    context, vocabulary, chunks = map(int, np.frombuffer(data, np.int32, 3, len(MAGIC)))
    words = np.frombuffer(data, np.uint16, offset=len(MAGIC) + 4 * (3 + chunks * context))
    rows = words.reshape(chunks * (context - 1 - context // 2), -1)
    scales, minima = rows[:, :SCALE_WORDS].copy().view(np.float32).astype(np.float64).T
    values = rows[:, SCALE_WORDS : SCALE_WORDS + vocabulary] * scales[:, None] + minima[:, None]
    return np.asarray(values)


def mean_divergence(base: Path, other: Path) -> float:
    expected, found = log_probabilities(base), log_probabilities(other)
    return float((np.exp(expected) * (expected - found)).sum(axis=1).mean())
