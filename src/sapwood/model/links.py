"""From raw predictions to numbers and probabilities. A row gets the same bits alone as in a batch."""

import math

import numpy as np

from sapwood.kernels.compile import kernel

LINKS = ("identity", "log", "shares", "logit")


def respond(link: str, raw: np.ndarray) -> np.ndarray:
    """Return a number for each row, or each class's probability."""
    if link == "identity":
        return raw[:, 0]
    if link == "log":
        return np.exp(raw[:, 0])
    if link == "shares":
        return raw if raw.shape[1] > 1 else np.concatenate([1 - raw, raw], axis=1)
    raw, shares = np.ascontiguousarray(raw), np.empty((len(raw), 2 if raw.shape[1] == 1 else raw.shape[1]))
    if raw.shape[1] == 1:
        _logistic(raw, shares)
        return shares
    _less_largest(raw, shares)  # NumPy is several times slower along so short an axis
    _normalise(np.exp(shares, out=shares))
    return shares


@kernel
def _logistic(raw: np.ndarray, shares: np.ndarray) -> None:
    for i in range(raw.shape[0]):
        shares[i, 0] = math.exp(-abs(raw[i, 0]))
    for i in range(raw.shape[0]):
        odds, is_second = shares[i, 0], raw[i, 0] > 0
        shares[i, 0] = (odds if is_second else 1.0) / (1 + odds)
        shares[i, 1] = (1.0 if is_second else odds) / (1 + odds)


@kernel
def _less_largest(raw: np.ndarray, out: np.ndarray) -> None:
    for i in range(raw.shape[0]):
        largest = -np.inf
        for k in range(raw.shape[1]):
            largest = raw[i, k] if raw[i, k] > largest else largest
        for k in range(raw.shape[1]):
            out[i, k] = raw[i, k] - largest


@kernel
def _normalise(odds: np.ndarray) -> None:
    for i in range(odds.shape[0]):
        summed = 0.0
        for k in range(odds.shape[1]):
            summed += odds[i, k]
        for k in range(odds.shape[1]):
            odds[i, k] /= summed
