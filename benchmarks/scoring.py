"""The test loss that the benchmarks report."""

import numpy as np


def mean_loss(y, predicted, classify, family):
    """RMSE; for classes the log loss of boosting, and the Brier score of the others, whose shares can be 0."""
    if not classify:
        return np.sqrt(np.mean((y - predicted) ** 2))
    shares = np.c_[1 - predicted, predicted] if predicted.ndim == 1 else predicted
    if family == "boost":
        return -np.log(np.maximum(shares[np.arange(len(y)), y], 1e-15)).mean()
    return ((shares - np.eye(shares.shape[1])[y]) ** 2).sum(axis=1).mean()
