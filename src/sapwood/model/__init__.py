"""The flat trees that every family shares, their predictor and their file."""
