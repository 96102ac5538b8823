"""Vectors for kernels: fixed numbers of lanes, with NumPy's operators.

They are LLVM's portable vectors, so a width that the processor lacks is split into the widths it has,
and results are the same on every machine. A scalar operand is repeated in every lane, in the vector's
type. Comparisons give a vector of booleans, for ``where`` and ``bits``. Lane counts are constants.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from sapwood.kernels.machine import I32


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _spread(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), None)
    first = builder.insert_element(empty, context.cast(builder, value, given, vector.dtype), I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(I32, vector.lanes), None))


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, vector: Vector) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(vector).as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Read ``lanes`` neighbours of a contiguous array, from a flat index on."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, array, args[0], args[1], vector), align=1)

    return vector(array, types.intp, lanes), build


@intrinsic(prefer_literal=True)
def pick(typing: Any, array: Any, indices: Any, index: Any, lanes: Any) -> Any:
    """Read the elements that ``lanes`` neighbours of an array of unsigned flat indices point at."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, places = (context.make_array(signature.args[k])(context, builder, args[k]).data for k in (0, 1))
        picked = ir.Constant(context.get_value_type(vector), None)
        for lane in range(vector.lanes):  # plain loads, which beat a gather instruction on most processors
            place = builder.zext(builder.load(builder.gep(builder.gep(places, [args[2]]), [I32(lane)])), args[2].type)
            picked = builder.insert_element(picked, builder.load(builder.gep(data, [place])), I32(lane))
        return picked

    return vector(array, indices, types.intp, lanes), build


def join_vectors(builder: Any, parts: list[Any]) -> Any:
    """Emit the concatenation of a power of two of vectors."""
    while len(parts) > 1:
        parts = [
            take_lanes(builder, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


def take_lanes(builder: Any, first: Any, second: Any, order: Iterable[int]) -> Any:
    """Emit a vector of these lanes, numbered through two vectors."""
    listed = list(order)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(listed)), listed))


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector into a contiguous array of its type, from a flat index on."""
    if array.dtype != vector.dtype:
        return None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, array, args[0], args[1], vector), align=1)

    return types.void(array, types.intp, vector), build


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """Repeat a scalar in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(getattr(value, "literal_type", value), lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(context, builder, args[0], vector.dtype, vector)

    return vector(vector.dtype, lanes), build


@intrinsic
def lane_numbers(typing: Any, like: Any) -> Any:
    """Return 0, 1, 2 and so on, in the type of an integer vector."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(args[0].type, [args[0].type.element(lane) for lane in range(like.lanes)])

    return like(like), build


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    """Return one lane as a scalar."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return vector.dtype(vector, types.intp), build


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Choose lane by lane. One of the two choices may be a scalar."""
    vector = yes if isinstance(yes, Vector) else no

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _spread(context, builder, args[1], yes, vector)
        return builder.select(args[0], first, _spread(context, builder, args[2], no, vector))

    return vector(mask, yes, no), build


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """Return up to 64 booleans as an integer, with lane 0 in the lowest bit."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), build


@intrinsic
def view(typing: Any, vector: Any, dtype: Any) -> Any:
    """Read the same bits as lanes of another type."""
    lane = dtype.instance_type
    result = Vector(lane, vector.lanes * vector.dtype.bitwidth // lane.bitwidth)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(vector, dtype), build


@intrinsic
def resize(typing: Any, vector: Any, dtype: Any) -> Any:
    """Widen or cut the lanes of a vector of non-negative integers."""
    result = Vector(dtype.instance_type, vector.lanes)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if result == vector:
            return args[0]
        change = builder.zext if result.dtype.bitwidth > vector.dtype.bitwidth else builder.trunc
        return change(args[0], context.get_value_type(result))

    return result(vector, dtype), build


@intrinsic
def interleave(typing: Any, even: Any, odd: Any) -> Any:
    """Return a vector of twice the lanes, taken in turn from two."""
    order = [lane // 2 + lane % 2 * even.lanes for lane in range(2 * even.lanes)]

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return take_lanes(builder, args[0], args[1], order)

    return Vector(even.dtype, len(order))(even, odd), build


def shuffler(*order: int) -> Any:
    """Return a function of two vectors that takes these lanes, numbered through both."""

    @intrinsic
    def shuffle(typing: Any, first: Any, second: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return take_lanes(builder, args[0], args[1], order)

        return Vector(first.dtype, len(order))(first, first), build

    return shuffle


def _reduction(on_floats: str, on_signed: str, on_unsigned: str) -> Any:
    @intrinsic
    def reduce(typing: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, lanes = args[0], vector.lanes
            names = (on_floats, on_signed, on_unsigned)
            while lanes > 1:  # halving in a fixed order, so a sum of floats is the same everywhere
                lanes //= 2
                low, high = (take_lanes(builder, value, value, range(at, at + lanes)) for at in (0, lanes))
                value = _apply(builder, names, vector.dtype, low, high)
            return builder.extract_element(value, I32(0))

        return vector.dtype(vector), build

    return reduce


def _apply(builder: Any, names: tuple[str, str, str], dtype: Any, a: Any, b: Any) -> Any:
    """Emit the operation that suits the lanes: ``names`` are for floats, signed and unsigned integers."""
    kind = 0 if isinstance(dtype, types.Float) else 1 if getattr(dtype, "signed", False) else 2
    name = names[kind]
    if name.isidentifier():
        return getattr(builder, name)(a, b)
    compare = (builder.fcmp_ordered, builder.icmp_signed, builder.icmp_unsigned)[kind]
    mask = compare(name.removesuffix("?"), a, b)
    return builder.select(mask, a, b) if name.endswith("?") else mask


def _define(function: Callable[..., Any], *spellings: str, gives_mask: bool = False) -> None:
    names: Any = spellings * (3 // len(spellings))

    def typer(a: Any, b: Any) -> Any:
        vector, other = (a, b) if isinstance(a, Vector) else (b, a)
        if isinstance(vector, Vector) and (other == vector or isinstance(other, types.Number)):
            return Vector(types.boolean, vector.lanes) if gives_mask else vector
        return None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = next(given for given in signature.args if isinstance(given, Vector))
        a, b = (_spread(context, builder, *pair, vector) for pair in zip(args, signature.args, strict=True))
        return _apply(builder, names, vector.dtype, a, b)

    type_callable(function)(lambda typing: typer)
    for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *pair)(build)


def maximum(a: Any, b: Any) -> Any:
    """Return the larger in each lane, or ``b`` where either is NaN."""


def minimum(a: Any, b: Any) -> Any:
    """Return the smaller in each lane, or ``b`` where either is NaN."""


total = _reduction("fadd", "add", "add")
largest = _reduction(">?", ">?", ">?")
smallest = _reduction("<?", "<?", "<?")

_define(maximum, ">?")
_define(minimum, "<?")
for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), f"f{_name}", _name, _name)
    _define(getattr(operator, f"i{_name}"), f"f{_name}", _name, _name)
_define(operator.truediv, "fdiv")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "", "ashr", "lshr")
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), _sign, gives_mask=True)
