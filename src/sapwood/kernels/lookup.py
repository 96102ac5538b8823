"""Looking up tables by a vector of indices, with the processor's own instruction where it has one."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from sapwood.kernels.machine import I32, call
from sapwood.kernels.simd import Vector, join_vectors, take_lanes

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")  # which are part of the cache's key
COMPRESSES_BYTES = "+avx512vbmi2" in _FEATURES
TABLE_BYTES = 128 if "+avx512bw" in _FEATURES else 32 if "+avx2" in _FEATURES else 0  # that `permute` takes, if any


@intrinsic
def gather(typing: Any, source: Any, indices: Any) -> Any:
    """Read the elements of an array, or the lanes of a vector, that a vector of non-negative indices points at."""
    vector = Vector(source.dtype, indices.lanes)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if source == indices == Vector(types.uint32, 8) and "+avx2" in _FEATURES:  # LLVM does not always see this
            return call(builder, "llvm.x86.avx2.permd", args[0].type, *args)
        picked = ir.Constant(context.get_value_type(vector), None)
        for lane in map(I32, range(vector.lanes)):
            index = builder.extract_element(args[1], lane)
            if isinstance(source, Vector):
                element = builder.extract_element(args[0], index)
            else:
                element = builder.load(builder.gep(context.make_array(source)(context, builder, args[0]).data, [index]))
            picked = builder.insert_element(picked, element, lane)
        return picked

    return vector(source, indices), build


@intrinsic
def permute(typing: Any, table: Any, indices: Any) -> Any:
    """Look up a vector of ``TABLE_BYTES``, in lanes of 32 or 64 bits, by the low bits of indices as wide."""
    if table.lanes * table.dtype.bitwidth != 8 * TABLE_BYTES:
        return None
    result, lanes = Vector(table.dtype, indices.lanes), min(TABLE_BYTES, 64) * 8 // table.dtype.bitwidth

    def look_up(builder: Any, words: Any, part: Any) -> Any:
        if TABLE_BYTES == 32:
            return call(builder, "llvm.x86.avx2.permd", part.type, words, part)
        low, high = (take_lanes(builder, words, words, range(at, at + lanes)) for at in (0, lanes))
        name = f"llvm.x86.avx512.vpermi2var.{'q' if table.dtype.bitwidth == 64 else 'd'}.512"
        return call(builder, name, part.type, low, part, high)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = builder.bitcast(args[0], ir.VectorType(args[1].type.element, table.lanes))
        parts = (take_lanes(builder, args[1], args[1], range(at, at + lanes)) for at in range(0, indices.lanes, lanes))
        found = join_vectors(builder, [look_up(builder, words, part) for part in parts])
        return builder.bitcast(found, context.get_value_type(result))

    return result(table, indices), build
