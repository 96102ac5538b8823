"""Impurity, and Hunt's algorithm, on ten borrowers."""

import numpy as np
from lab import keep

import sapwood
from sapwood.analysis.impurities import class_impurities
from sapwood.views import style

share = np.linspace(0, 1, 201)
with style.look():
    ax = style.axes(None)
    for name, impurity in class_impurities(np.column_stack([share, 1 - share])).items():
        ax.plot(share, impurity, label=name)
    ax.set(xlabel="share of one class", ylabel="impurity (entropy in bits)", title="Three measures of impurity")
    ax.legend()
keep(ax, "impurity")

borrowers = sapwood.datasets.load("borrowers")
X, y = borrowers[["HomeOwner", "MaritalStatus", "AnnualIncome"]], borrowers["Defaulted"]
print(sapwood.split_table(X, y), sapwood.split_table(X, y, multiway=True), sep="\n\n")

hunt = sapwood.TreeClassifier(multiway=True, min_samples_split=2, min_samples_leaf=1, pruning=None).fit(X, y)
print(f"\n{hunt.to_text()}")
keep(hunt.plot(), "hunt")
