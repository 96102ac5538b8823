"""Looking up tables by a vector of indices, with the processor's own instruction where it has one."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.registry import cpu_target
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic

from sapwood.kernels.machine import I32, call
from sapwood.kernels.simd import Vector, join_vectors, take_lanes

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")  # which are part of the cache's key
COMPRESSES_BYTES = "+avx512vbmi2" in _FEATURES
HAS_AVX2, HAS_AVX512 = "+avx2" in _FEATURES, "+avx512bw" in _FEATURES
WIDTH = 8 if HAS_AVX512 else 4  # 64-bit lanes. A loop that joins masks or shuffles is much slower on wider vectors
BYTE_ENTRIES = 128 if "+avx512vbmi" in _FEATURES else 16  # of a table of bytes for `permute`


@intrinsic
def gather(typing: Any, source: Any, indices: Any) -> Any:
    """Read the elements of an array, or the lanes of a vector, that a vector of non-negative indices points at."""
    vector = Vector(source.dtype, indices.lanes)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if source == indices == Vector(types.uint32, 8) and HAS_AVX2:  # LLVM does not always see this
            return call(builder, "llvm.x86.avx2.permd", args[0].type, *args)
        kind = context.get_value_type(vector)
        if isinstance(source, Vector):
            return _lane_by_lane(builder, args[1], kind, lambda index: builder.extract_element(args[0], index))
        data = context.make_array(source)(context, builder, args[0]).data
        return _lane_by_lane(builder, args[1], kind, lambda index: builder.load(builder.gep(data, [index])))

    return vector(source, indices), build


@intrinsic
def pick_pairs(typing: Any, array: Any, indices: Any, index: Any) -> Any:
    """Return ``pick`` of eight lanes from an array and from the array less its first element, in half the loads."""
    both = UniTuple(Vector(array.dtype, 8), 2)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, places = (context.make_array(signature.args[k])(context, builder, args[k]).data for k in (0, 1))
        kind, places = context.get_value_type(Vector(array.dtype, 2)).as_pointer(), builder.gep(places, [args[2]])
        places = [builder.zext(builder.load(builder.gep(places, [I32(lane)])), args[2].type) for lane in range(8)]
        pairs = [builder.load(builder.bitcast(builder.gep(data, [place]), kind), align=1) for place in places]
        # With the even lanes' pairs in one vector and the odd in another, nothing has to leave its 16 bytes.
        even, odd = (_fence(builder, join_vectors(builder, pairs[k::2]), 8) for k in (0, 1))
        orders = ([lane // 2 * 2 + lane % 2 * 8 + k for lane in range(8)] for k in (0, 1))
        return context.make_tuple(builder, both, [take_lanes(builder, even, odd, order) for order in orders])

    return both(array, indices, types.intp), build


@intrinsic
def permute(typing: Any, table: Any, indices: Any) -> Any:
    """Look up a vector by the low bits of indices as wide. With AVX2 alone, one from 128 up gives 0.

    The vector has ``BYTE_ENTRIES`` bytes or, with AVX-512 only, 128 bytes of wider lanes.
    """
    width, result = table.dtype.bitwidth, Vector(table.dtype, indices.lanes)
    in_two_registers = table.lanes * width == 1024
    lanes = table.lanes // 2 if in_two_registers else 32 if HAS_AVX2 else 16  # of one instruction

    def look_up(builder: Any, words: Any, part: Any) -> Any:
        if in_two_registers:
            low, high = (take_lanes(builder, words, words, range(at, at + lanes)) for at in (0, lanes))
            name = {8: "qi", 32: "d", 64: "q"}[width]
            return call(builder, f"llvm.x86.avx512.vpermi2var.{name}.512", part.type, low, part, high)
        if HAS_AVX2:
            return call(builder, "llvm.x86.avx2.pshuf.b", part.type, join_vectors(builder, [words, words]), part)
        part = builder.and_(part, ir.Constant(part.type, [15] * lanes))
        return _lane_by_lane(builder, part, part.type, lambda index: builder.extract_element(words, index))

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = builder.bitcast(args[0], ir.VectorType(args[1].type.element, table.lanes))
        parts = (take_lanes(builder, args[1], args[1], range(at, at + lanes)) for at in range(0, indices.lanes, lanes))
        found = join_vectors(builder, [look_up(builder, words, part) for part in parts])
        return builder.bitcast(found, context.get_value_type(result))

    return result(table, indices), build


@intrinsic
def settled(typing: Any, vector: Any) -> Any:
    """Return a vector as it is, but keep LLVM from merging the shuffles before and after into a dearer one."""
    words = vector.lanes * vector.dtype.bitwidth // 64
    return vector(vector), lambda context, builder, signature, args: _fence(builder, args[0], words)


def _fence(builder: Any, vector: Any, words: int) -> Any:
    kind = ir.VectorType(ir.DoubleType(), words)
    fenced = call(builder, f"llvm.arithmetic.fence.v{words}f64", kind, builder.bitcast(vector, kind))
    return builder.bitcast(fenced, vector.type)


def _lane_by_lane(builder: Any, indices: Any, kind: Any, read: Callable[[Any], Any]) -> Any:
    """Emit a vector of what is read at each index. From a vector of 16 bytes, LLVM makes that one shuffle."""
    picked = ir.Constant(kind, None)
    for lane in map(I32, range(kind.count)):
        picked = builder.insert_element(picked, read(builder.extract_element(indices, lane)), lane)
    return picked
