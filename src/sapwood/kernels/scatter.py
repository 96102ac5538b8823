"""The innermost step of a histogram."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from sapwood.kernels.lookup import HAS_AVX512
from sapwood.kernels.machine import I64

TILE = 64  # counters' rows at a time, at most: a cache line of codes
STRIDE = 264  # of those rows; 256 would put them all in the same cache sets
# Processors without AVX-512 tend to have half the L2 cache, and to keep fewer loads under way.
CACHED_ROWS, CODES_PER_LOAD = (TILE, 1) if HAS_AVX512 else (TILE // 2, 4)


@intrinsic
def add_by_code(typing: Any, counters: Any, value: Any, codes: Any, places: Any, count: Any) -> Any:
    """For each ``d`` below ``count``, add a number or a vector to the counter ``d * STRIDE + codes[places[d]]``.

    ``codes`` is the address of bytes, ``places`` may be None for 0, 1, 2 and so on, and ``count`` is 1 to ``TILE``.
    Without ``places`` it reads whole runs of ``CODES_PER_LOAD`` bytes, of which the lowest must be first.
    This is one jump into a run of additions with constant offsets. As a loop it took a fifth longer.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = builder.bitcast(context.make_array(counters)(context, builder, args[0]).data, args[1].type.as_pointer())
        first = builder.inttoptr(args[2], ir.IntType(8).as_pointer())
        listed = None if places == types.none else context.make_array(places)(context, builder, args[3]).data
        run = CODES_PER_LOAD if listed is None else 1
        word = cgutils.alloca_once(builder, ir.IntType(8 * run))

        def read(place: Any) -> None:
            if listed is not None:
                place = builder.zext(builder.load(builder.gep(listed, [place])), I64)
            builder.store(builder.load(builder.bitcast(builder.gep(first, [place]), word.type), align=1), word)

        if run > 1:
            read(builder.and_(builder.sub(args[4], I64(1)), I64(-run)))
        blocks = [builder.append_basic_block() for _ in range(TILE + 1)]
        jump = builder.switch(args[4], blocks[0])
        for d in reversed(range(TILE)):
            jump.add_case(d + 1, blocks[d + 1])
            builder.position_at_end(blocks[d + 1])
            if run == 1:
                read(I64(d))
            code = builder.and_(builder.lshr(builder.zext(builder.load(word), I64), I64(d % run * 8)), I64(255))
            counter = builder.gep(builder.gep(data, [code]), [I64(d * STRIDE)])
            builder.store(builder.add(builder.load(counter, align=8), args[1]), counter, align=8)
            if run > 1 and d and d % run == 0:
                read(I64(d - run))
            builder.branch(blocks[d])
        builder.position_at_end(blocks[0])

    return types.void(counters, value, types.int64, places, types.int64), build
