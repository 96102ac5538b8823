"""Split search, the growers, pruning and the boosting loop."""
