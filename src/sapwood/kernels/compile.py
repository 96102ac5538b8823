"""The one way that a function becomes machine code.

Kernels release the GIL, never allocate and check no bounds: Python hands them every array, checked.
Without Numba's reference counts (``_nrt=False``) they compile faster and slicing is free.
"""

import gc
import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.types.misc import unliteral

from sapwood.kernels.signals import uninterrupted

Compiled = Callable[..., Any]  # Numba checks the types of a call, by rules that are not Python's
Record = Any  # an element of a structured array, whose fields a kernel reads and writes as attributes

# Casts for kernels. An unsigned index skips the test for a negative one, but mixed with int64 it makes a float.
i64: Any = np.int64
u64: Any = np.uint64
u32: Any = np.uint32

_PACKAGE = Path(__file__).parents[1]
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# Kernels have no inner functions, array expressions or references to free, but looking for those takes Numba's time.
_IDLE_PASSES = {"inline_closure_likes", "inline_inlinables", "inline_overloads", "nopython_rewrites", "ir_legalization"}
_IDLE_PASSES |= {"annotate_types"}  # for `inspect_types`, which keeps every step's objects alive
_CALL_TYPES: dict[Any, Any] = {}


def kernel(function: Callable[..., Any]) -> Compiled:
    """Compile a function that Python calls, and keep its machine code on disk."""
    return _for_python(function, _ForPython)


def rolled_kernel(function: Callable[..., Any]) -> Compiled:
    """Compile a large kernel sooner, without unrolling its loops. That suits one whose hot loops are of vectors."""
    return _for_python(function, _ForPythonRolled)


def _for_python(function: Callable[..., Any], pipeline: type[Compiler]) -> Compiled:
    compiled = njit(pipeline_class=pipeline, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable: compile in every process
        compiled._cache = _Cache(function)
    return compiled


def routine(function: Callable[..., Any]) -> Compiled:
    """Compile a function that only kernels call. Without an entry from Python it compiles sooner."""
    return _for_kernels(function, forceinline=False)


def inline(function: Callable[..., Any]) -> Compiled:
    """Compile a routine into each of its callers."""
    return _for_kernels(function, forceinline=True)


def _for_kernels(function: Callable[..., Any], forceinline: bool) -> Compiled:
    compiled = njit(no_cpython_wrapper=True, forceinline=forceinline, pipeline_class=_ForLinking, **_OPTIONS)(function)
    find = compiled.get_call_template
    # Numba would compile it again for each constant that it is called with.
    compiled.get_call_template = lambda args, keywords: find([unliteral(arg) for arg in args], keywords)
    return compiled


class _Finished(JITCodeLibrary):
    """A kernel's code with that of all its routines, linked and optimised once.

    Numba would do both for every routine, and again at each level of its callers, which doubles the wait.
    """

    def add_linking_library(self, library: Any) -> None:
        if library not in self._linking_libraries:
            super().add_linking_library(library)
            for called in library._linking_libraries if isinstance(library, _Unfinished) else ():
                self.add_linking_library(called)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def _finalize_specific(self) -> None:
        with uninterrupted():  # LLVM calls back with the machine code
            super()._finalize_specific()


class _Rolled(_Finished):
    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization, options.slp_vectorization, options.loop_unrolling = True, False, False
        passes = llvm.create_pass_builder(self._codegen._tm, options)
        passes.getModulePassManager().run(self._final_module, passes)


class _Unfinished(_Finished):
    def finalize(self) -> None:
        self._finalized = True
        self._codegen = SimpleNamespace(set_env=lambda name, environment: None)  # there is no code to give it to

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _ForPython(Compiler):
    library = _Finished

    def define_pipelines(self) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0].name() not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        with _hurrying(self.state.typingctx):
            return super().compile_extra(function)


@contextmanager
def _hurrying(typing: Any) -> Iterator[None]:
    """Spare the compiler two chores, which each took a tenth of its time or more. It holds Numba's lock meanwhile.

    It makes millions of objects, which need no search for cycles; and it works out the same call's type many times.
    """
    if "resolve_function_type" in vars(typing):  # a caller is being compiled
        gc.collect(0)  # the last routine's objects, while they are still in the cache
        yield
        return
    resolve, was_enabled = typing.resolve_function_type, gc.isenabled()

    def remembered(function: Any, args: Any, keywords: Any) -> Any:
        if isinstance(function, str):  # takes constants as well as types
            return resolve(function, args, keywords)
        key = function, tuple(args), tuple(dict(keywords).items())
        return _CALL_TYPES.get(key) or _CALL_TYPES.setdefault(key, resolve(*key[:2], keywords))

    typing.resolve_function_type = remembered
    gc.disable()
    try:
        yield
    finally:
        del typing.resolve_function_type
        if was_enabled:
            gc.enable()


class _ForPythonRolled(_ForPython):
    library = _Rolled


class _ForLinking(_ForPython):
    library = _Unfinished


class _Labelled(IndexDataCacheFile):
    """Processes write the index and the code without a lock, so an entry may point at other code. This checks."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, ((self._version, key), data))

    def load(self, key: Any) -> Any:
        found = super().load(key)
        return found[1] if found and found[0] == (self._version, key) else None


class _Cache(FunctionCache):
    """Numba notices a change to a kernel's own file only. This also notices one to what it imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Labelled(self._cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp())

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), source_digest(Path(self._py_func.__code__.co_filename)))

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, for 0.2 s. Code that allocates nothing needs none."""
        with uninterrupted(), self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs the next process time, not this one its result
            super().save_overload(signature, data)


@cache
def source_digest(path: Path) -> str:
    """Return a hash of a source file and of every module of this package that it imports."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for module in re.findall(rb"^from sapwood\.([\w.]+) import", source, re.MULTILINE):
        imported = _PACKAGE.joinpath(*module.decode().split(".")).with_suffix(".py")
        if imported.is_file():  # not a package
            digest.update(source_digest(imported).encode())
    return digest.hexdigest()
