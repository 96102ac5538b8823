"""Reading the textbook cases that R solved."""

import json

import numpy as np
import pandas as pd


def load_case(shared, name):
    """Return a case, its table and its target."""
    case = json.loads((shared / "reference" / f"{name}.json").read_text())
    data = case["data"]
    table = pd.read_csv(shared / "reference" / data["file"])
    derived = data["derived"]
    if derived is None:
        y = table[data["response"]]
    elif derived["op"] == "log":
        y = np.log(table[derived["column"]])
    else:
        y = (table[derived["column"]] > derived["value"]).map({True: "Yes", False: "No"})
    return case, table[data["predictors"]], y.rename(data["response"])
