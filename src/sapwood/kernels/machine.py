"""Single instructions that Numba has no name for."""

import sys
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.npytypes import Array
from numba.extending import intrinsic

I32, I64 = ir.IntType(32), ir.IntType(64)


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


@intrinsic
def peek(typing: Any, address: Any, dtype: Any) -> Any:
    """Read one number from an address. The caller keeps its array alive."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = context.get_value_type(dtype.instance_type).as_pointer()
        return builder.load(builder.inttoptr(args[0], pointer), align=1)

    return dtype.instance_type(types.int64, dtype), build


@intrinsic
def address_of(typing: Any, array: Any) -> Any:
    """Return the address of an array's first element."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, args[0]).data, I64)

    return types.int64(array), build


def _flat_array(context: Any, builder: Any, kind: Any, data: Any, size: Any) -> Any:
    array, width = context.make_array(kind)(context, builder), I64(kind.dtype.bitwidth // 8)
    data = builder.bitcast(data, array.data.type)
    context.populate_array(array, data=data, shape=[size], strides=[width], itemsize=width, meminfo=None)
    return array._getvalue()


@intrinsic
def retyped(typing: Any, array: Any, dtype: Any) -> Any:
    """Return a contiguous array's memory as a flat array of other numbers. ``view`` takes 0.1 s to compile."""
    kind = Array(dtype.instance_type, 1, "C")

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = context.make_array(array)(context, builder, args[0])
        size = builder.udiv(builder.mul(given.nitems, given.itemsize), I64(kind.dtype.bitwidth // 8))
        return _flat_array(context, builder, kind, given.data, size)

    return kind(array, dtype), build


@intrinsic
def array_at(typing: Any, address: Any, size: Any, dtype: Any) -> Any:
    """Return the numbers from an address on. Unlike one of ``peek``, a loop over them can run on vectors."""
    kind = Array(dtype.instance_type, 1, "C", readonly=True, aligned=False)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _flat_array(context, builder, kind, builder.inttoptr(args[0], cgutils.voidptr_t), args[1])

    return kind(types.int64, types.int64, dtype), build


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, size: Any, dtype: Any) -> Any:
    """Return an empty array of a constant size, which lasts until the calling function returns."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = Array(dtype.instance_type, 1, "C")

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_value_type(kind.dtype), size.literal_value)
        data.align = 64
        return _flat_array(context, builder, kind, data, I64(size.literal_value))

    return kind(size, dtype), build


def _prefetch(builder: Any, pointer: Any, to_write: bool = False) -> None:
    pointer = builder.bitcast(pointer, cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(int(to_write)), I32(3), I32(1))


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching an element, by flat index, into the cache. Any index is safe."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _prefetch(builder, _element(context, builder, signature, args))

    return types.void(array, types.intp), build


@intrinsic
def claim(typing: Any, array: Any, index: Any) -> Any:
    """As ``prefetch``, for writing. Stores to lines that another core has read would each wait their turn for it."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _prefetch(builder, _element(context, builder, signature, args), to_write=True)

    return types.void(array, types.intp), build


@intrinsic
def prefetch_address(typing: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _prefetch(builder, builder.inttoptr(args[0], cgutils.voidptr_t))

    return types.void(types.int64), build


@intrinsic
def trailing_zeros(typing: Any, value: Any) -> Any:
    """Return the position of the lowest set bit, or 64."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), build


@intrinsic
def count_ones(typing: Any, value: Any) -> Any:
    """As ``int.bit_count``, for a non-negative integer."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def bit_length(typing: Any, value: Any) -> Any:
    """As ``int.bit_length``, for a non-negative integer."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(I64(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), build


@intrinsic
def select(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    """Choose between two integers without a branch, for a condition that cannot be foreseen."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), build


@intrinsic
def acquire(typing: Any, array: Any, index: Any) -> Any:
    """Read an int64, and see all that its writer wrote before ``release``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_element(context, builder, signature, args), "acquire", 8)

    return types.int64(array, types.intp), build


@intrinsic
def release(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write an int64 for another thread to ``acquire``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(args[2], _element(context, builder, signature, args), "release", 8)

    return types.void(array, types.intp, types.int64), build


@intrinsic
def call_back(typing: Any, address: Any, value: Any) -> Any:
    """Call a C function from int64 to int64. Unlike one from ctypes, an address leaves a kernel cacheable."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(builder.inttoptr(args[0], ir.FunctionType(I64, [I64]).as_pointer()), [args[1]])

    return types.int64(types.int64, types.int64), build


@intrinsic
def yield_core(typing: Any) -> Any:
    """Let another thread run on this core."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        call(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", I32)

    return types.void(), build
