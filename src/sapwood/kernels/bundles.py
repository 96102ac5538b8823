"""NamedTuples of many arrays that kernels pass by address.

Numba would copy one as hundreds of values at every call and assignment. That costs nothing once optimised, but it took
a fifth of the time to compile.
"""

from typing import Any, TypeVar

from numba.core import cgutils, types
from numba.core.types.containers import NamedTuple
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

T = TypeVar("T")


def bundle(kind: type[T]) -> type[T]:
    """Mark a NamedTuple that only Python builds, and of which kernels only read fields by name."""

    @typeof_impl.register(kind)
    def _(value: Any, context: Any) -> Any:
        return _Bundle(NamedTuple([typeof_impl(item, context) for item in value], kind))

    return kind


class _Bundle(types.Type):
    def __init__(self, contents: Any) -> None:
        self.contents = contents
        super().__init__(f"&{contents}")

    @property
    def key(self) -> Any:
        return self.contents


register_model(_Bundle)(models.OpaqueModel)


@unbox(_Bundle)
def _unbox(kind: _Bundle, given: Any, c: Any) -> Any:
    contents = c.unbox(kind.contents, given)
    fields = cgutils.unpack_tuple(c.builder, contents.value)
    addresses = [c.builder.bitcast(cgutils.alloca_once_value(c.builder, field), cgutils.voidptr_t) for field in fields]
    table = cgutils.alloca_once_value(c.builder, cgutils.pack_array(c.builder, addresses))
    return NativeValue(c.builder.bitcast(table, cgutils.voidptr_t), contents.is_error, contents.cleanup)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Bundle

    def generic_resolve(self, kind: _Bundle, name: str) -> Any:
        return dict(zip(kind.contents.fields, kind.contents, strict=True)).get(name)


@lower_getattr_generic(_Bundle)
def _read_field(context: Any, builder: Any, kind: _Bundle, table: Any, name: str) -> Any:
    def load(address: Any, what: Any, index: int = 0) -> Any:
        value = builder.load(builder.gep(builder.bitcast(address, what.as_pointer()), [cgutils.int32_t(index)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so that loops need not read it again
        return value

    index = kind.contents.fields.index(name)
    return load(load(table, cgutils.voidptr_t, index), context.get_value_type(kind.contents[index]))
