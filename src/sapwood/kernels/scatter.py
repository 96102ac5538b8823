"""The innermost step of a histogram."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from sapwood.kernels.machine import I64

TILE = 64  # counters' rows at a time: a cache line of codes, and counters that fit in L2
STRIDE = 264  # of those rows; 256 would put them all in the same cache sets


@intrinsic
def add_by_code(typing: Any, counters: Any, value: Any, codes: Any, places: Any, count: Any) -> Any:
    """For each ``d`` below ``count``, add a number or a vector to the counter ``d * STRIDE + codes[places[d]]``.

    ``codes`` is the address of bytes, ``places`` may be None for 0, 1, 2 and so on, and ``count`` is 1 to ``TILE``.
    This is one jump into a run of additions with constant offsets. As a loop it took a fifth longer.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = builder.bitcast(context.make_array(counters)(context, builder, args[0]).data, args[1].type.as_pointer())
        first = builder.inttoptr(args[2], ir.IntType(8).as_pointer())
        listed = None if places == types.none else context.make_array(places)(context, builder, args[3]).data
        blocks = [builder.append_basic_block() for _ in range(TILE + 1)]
        jump = builder.switch(args[4], blocks[0])
        for d in reversed(range(TILE)):
            jump.add_case(d + 1, blocks[d + 1])
            builder.position_at_end(blocks[d + 1])
            place = I64(d) if listed is None else builder.zext(builder.load(builder.gep(listed, [I64(d)])), I64)
            code = builder.zext(builder.load(builder.gep(first, [place])), I64)
            counter = builder.gep(builder.gep(data, [code]), [I64(d * STRIDE)])
            builder.store(builder.add(builder.load(counter, align=8), args[1]), counter, align=8)
            builder.branch(blocks[d])
        builder.position_at_end(blocks[0])

    return types.void(counters, value, types.int64, places, types.int64), build
