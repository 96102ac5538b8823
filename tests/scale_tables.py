"""A table with every kind of column, and the test of two models being one."""

import numpy as np
import pandas as pd


def mixed_table(n):
    """Return the table, a number and a label. One level, and the huge integers, occur in the last rows only."""
    rng, last = np.random.default_rng(0), np.arange(n) >= n - 40
    shop = rng.integers(300, size=n)
    X = pd.DataFrame(
        {
            "fine": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "small": rng.random(n).astype(np.float32),
            "count": rng.integers(9, size=n) + last * 2**60,
            "colour": np.where(last, "gold", rng.choice(["red", "green", "blue"], n)),
            "shop": [f"shop {number}" for number in shop],
            "id": [f"row {number}" for number in range(n)],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D"),
            "flag": rng.random(n) < 0.3,
            "size": pd.Categorical.from_codes(rng.integers(3, size=n), ["S", "M", "L"], ordered=True),
        }
    )
    amount = (X.fine.fillna(2) * X.small + np.sin(shop) + 3 * last + X.flag + rng.normal(size=n)).rename("amount")
    return X, amount, pd.cut(amount, [-np.inf, 0, 1, np.inf], labels=["low", "mid", "top"]).astype(str).rename("label")


def same_model(one, other):
    """Everything that a model file would hold is equal, bit for bit."""
    for name in ("schema", "link", "divisor"):
        assert getattr(one.ensemble_, name) == getattr(other.ensemble_, name)
    for name in ("features", "trees", "intercept"):
        np.testing.assert_equal(getattr(one.ensemble_, name), getattr(other.ensemble_, name))
    fitted = [{**model._to_save(), "notes_": None} for model in (one, other)]
    if "oob_curve_" in fitted[0]:  # which is summed part by part, up to its last point
        np.testing.assert_allclose(*(model.pop("oob_curve_") for model in fitted), rtol=1e-12)
        assert one.oob_error_ == other.oob_error_
    np.testing.assert_equal(*fitted)
    return True
