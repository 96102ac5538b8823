"""Decision trees, random forests and gradient boosting.

Public names load on first use, so that importing the package, as the command line does, costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "InputError": "errors",
    "ClusterError": "errors",
    "TreeRegressor": "estimators.tree",
    "TreeClassifier": "estimators.tree",
    "ForestRegressor": "estimators.forest",
    "ForestClassifier": "estimators.forest",
    "BoostRegressor": "estimators.boost",
    "BoostClassifier": "estimators.boost",
    "load": "estimators.storage",
    "importance": "analysis.explain.importance",
    "partial_dependence": "analysis.explain.dependence",
    "shap_values": "analysis.explain.shap",
    "report": "views.report",
    "interactions": "analysis.explain.interactions",
    "read_table": "data.files",
    "compare": "analysis.comparison",
    "tune": "analysis.tuning",
    "evaluate": "analysis.evaluation",
    "stability": "analysis.repetition",
    "bootstrap": "analysis.resampling",
    "split_table": "analysis.impurities",
    "to_onnx": "export.onnx",
    "onnx_inputs": "export.onnx_columns",
    "to_sql": "export.sql",
    "to_graphviz": "export.graphviz",
    "plot_partition": "views.partition",
}

__all__ = [*_HOMES, "datasets"]


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("sapwood.datasets")
    if name not in _HOMES:
        raise AttributeError(f"module 'sapwood' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"sapwood.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
