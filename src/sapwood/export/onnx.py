"""A model as an ONNX graph: columns to numbers, one TreeEnsemble in doubles, then the link."""

from typing import Any

import numpy as np

import sapwood
from sapwood.data.column import Column
from sapwood.export.onnx_columns import FORMS, OUTPUTS, Input, plan_inputs
from sapwood.export.scores import Score, Scores
from sapwood.extras import import_extra

MAX_SPLITS = 20_000_000  # a file holds 2 GB, and a split takes about 50 bytes
_ML = "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 21, _ML: 5}, 10  # the first with trees that answer in doubles
_LESS, _MEMBER = 1, 6


def to_onnx(model: Any) -> Any:
    """Return an ``onnx.ModelProto`` with an (n, 1) input for each column, named after it.

    An input holds doubles (NaN is missing) or strings (empty is missing); ``onnx_inputs`` makes them from a table.
    The outputs are ``prediction`` and, for a classifier, ``probabilities`` in the order of ``classes_``.
    """
    onnx = import_extra("onnx", "onnx")
    scores = Scores(model)
    parts = scores.split(MAX_SPLITS, "which is too many for an ONNX file. Fit fewer or smaller trees.")
    ensemble, inputs = scores.ensemble, plan_inputs(scores)
    graph = _Graph(onnx, inputs)
    features = ensemble.used if ensemble.used.size else np.zeros(1, np.int64)  # even a constant needs the row count
    numbers = [_feature(graph, scores, j, inputs[ensemble.features.source[j]]) for j in features.tolist()]
    sums = graph.add("TreeEnsemble", graph.add("Concat", *numbers, axis=1), **_trees(scores, parts, features))
    results = _respond(graph, scores, sums)
    for name, (value, dtype, shape) in zip(OUTPUTS, results, strict=False):
        graph.nodes.append(onnx.helper.make_node("Identity", [value], [name]))
        graph.outputs.append(graph.describe(name, dtype, shape))
    return graph.finish(type(model).__name__)


class _Graph:
    """Operators in order. An argument that is not a name is a constant."""

    def __init__(self, onnx: Any, inputs: list[Input]) -> None:
        self.onnx = onnx
        self.nodes: list[Any] = []
        self.outputs: list[Any] = []
        self.inputs = [self.describe(i.name, object if i.is_text else float, [1], FORMS[i.form]) for i in inputs]
        self.prefix = "_"
        while any(i.name.startswith(self.prefix) for i in inputs):
            self.prefix += "_"

    def add(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        names = [a if isinstance(a, str) else self.add("Constant", value=np.asarray(a)) for a in arguments]
        name = f"{self.prefix}{len(self.nodes)}"
        for key, value in attributes.items():
            attributes[key] = self.onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        lists = {key: attributes.pop(key) for key in list(attributes) if isinstance(attributes[key], list)}
        domain = _ML if operator in ("TreeEnsemble", "LabelEncoder") else ""
        node = self.onnx.helper.make_node(operator, names, [name], domain=domain, **attributes)
        for key, integers in lists.items():  # make_node would test the type of each
            node.attribute.add(name=key, type=self.onnx.AttributeProto.INTS, ints=integers)
        self.nodes.append(node)
        return name

    def cast(self, value: str, dtype: Any) -> str:
        return self.add("Cast", value, to=self._type(dtype))

    def describe(self, name: str, dtype: Any, shape: list[int], meaning: str = "") -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self._type(dtype), ["n", *shape], meaning)

    def finish(self, title: str) -> Any:
        helper = self.onnx.helper
        return helper.make_model(
            helper.make_graph(self.nodes, title, self.inputs, self.outputs),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="sapwood",
            producer_version=sapwood.__version__,
        )

    def _type(self, dtype: Any) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _feature(graph: _Graph, scores: Scores, feature: int, source: Input) -> str:
    """Return the number that splits see, as ``Column.encode`` gives it."""
    column = scores.column(feature)
    if column.levels or source.form == "text":
        keys = (
            np.array([*map(str, column.levels)] or [""], object) if source.is_text else np.array(column.levels, float)
        )
        values, missing = scores.level_numbers(feature), np.array([np.nan])
        table = {"keys_tensor": keys, "values_tensor": values if values.size else missing, "default_tensor": missing}
        return graph.add("LabelEncoder", source.name, **table)
    if source.form == "seconds":
        microseconds = graph.add("Round", graph.add("Mul", source.name, 1e6))
        return graph.add("Mul", graph.add("Sub", microseconds, float(column.origin // 1000)), 1000.0)
    return _measure_digits(graph, source.name, column) if source.form == "digits" else source.name


def _measure_digits(graph: _Graph, text: str, column: Column) -> str:
    """Take the origin from signed or unsigned integers: modulo 2**64 where they are near it, else in doubles."""
    empty, nan, zero = (np.array(word, object) for word in ("", "NaN", "0"))
    rough = graph.cast(graph.add("Where", graph.add("Equal", text, empty), nan, text), float)
    negative = graph.cast(graph.add("Where", graph.add("Less", rough, 0.0), text, zero), np.int64)
    positive = graph.cast(graph.add("Where", graph.add("Greater", rough, 0.0), text, zero), np.uint64)
    bits = graph.add("Add", negative, graph.cast(positive, np.int64))
    near = graph.cast(graph.add("Sub", bits, np.int64((column.origin + 2**63) % 2**64 - 2**63)), float)
    far = graph.add("Sub", rough, float(column.origin))
    return graph.add("Where", graph.add("Less", graph.add("Abs", far), 0.99 * 2.0**63), near, far)


def _trees(scores: Scores, parts: list[Score], features: np.ndarray) -> dict[str, Any]:
    """Return TreeEnsemble's attributes. The true branch is the left of a cut, and the listed levels of a set."""
    blocks, members, n_splits, n_leaves = [], [np.empty(0)], 0, 0
    for target, score in enumerate(parts):
        # A tree that is one leaf is written as a split with that leaf on both sides.
        nodes = np.union1d(score.splits, score.roots)
        is_split = np.isin(nodes, score.splits)
        is_set, missing_left = scores.is_set[nodes] & is_split, scores.missing_left[nodes]
        swapped = is_set & missing_left
        block = {
            "tree_roots": n_splits + np.searchsorted(nodes, score.roots),
            "nodes_featureids": np.searchsorted(features, scores.feature[nodes]),
            "nodes_modes": np.where(is_set, _MEMBER, _LESS).astype(np.uint8),
            "nodes_splits": np.where(is_set, 0, scores.cut[nodes]),
            "nodes_missing_value_tracks_true": (missing_left & ~is_set).astype(np.int64),
            "leaf_weights": score.values,
            "leaf_targetids": np.full(score.leaves.size, target),
        }
        for branch, side in (("true", swapped), ("false", ~swapped)):
            child = np.where(is_split, scores.left[nodes] + side, nodes)
            is_leaf = np.isin(child, score.leaves)
            as_leaf, as_split = (
                n_leaves + np.searchsorted(score.leaves, child),
                n_splits + np.searchsorted(nodes, child),
            )
            block[f"nodes_{branch}leafs"] = is_leaf.astype(np.int64)
            block[f"nodes_{branch}nodeids"] = np.where(is_leaf, as_leaf, as_split)
        members += [np.append(scores.ensemble.trees.levels(node)[0], np.nan) for node in nodes[is_set].tolist()]
        blocks.append(block)
        n_splits, n_leaves = n_splits + nodes.size, n_leaves + score.leaves.size
    joined = {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
    attributes = {key: array.tolist() if array.dtype.kind == "i" else array for key, array in joined.items()}
    sets = {"membership_values": np.concatenate(members)} if len(members) > 1 else {}
    return {**attributes, **sets, "n_targets": len(parts)}


def _respond(graph: _Graph, scores: Scores, sums: str) -> list[tuple[str, Any, list[int]]]:
    """Return each output with its type and the shape of a row, as in ``Ensemble.respond``."""
    ensemble, classes = scores.ensemble, scores.classes
    raw = graph.add("Gather", sums, np.arange(ensemble.n_outputs), axis=1)
    raw = graph.add("Add", graph.add("Div", raw, float(ensemble.divisor)), ensemble.intercept)
    if classes is None:
        raw = graph.add("Gather", raw, np.int64(0), axis=1)
        return [(graph.add("Exp", raw) if ensemble.link == "log" else raw, float, [])]
    if ensemble.n_outputs == 1:
        first = graph.add("Sub", 1.0, raw) if ensemble.link == "shares" else graph.add("Sub", raw, raw)
        raw = graph.add("Concat", first, raw, axis=1)
    shares = graph.add("Softmax", raw, axis=1) if ensemble.link == "logit" else raw
    shares = graph.add("Gather", shares, np.arange(len(classes)), axis=1)
    if scores.has_labels:
        chosen = graph.cast(graph.add("Gather", sums, np.int64(ensemble.n_outputs), axis=1), np.int64)
    else:
        chosen = graph.add("ArgMax", shares, axis=1, keepdims=0)
    labels = np.array(classes, object if isinstance(classes[0], str) else None)
    return [(graph.add("Gather", labels, chosen), labels.dtype, []), (shares, float, [len(classes)])]
