"""How dfcm's code is compiled: every numba option is set here."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import types
from numba.core.cgutils import unpack_tuple
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, overload, register_jitable

from dfcm.kernels.cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])

# NaN must keep its meaning, a gap. No `parallel`: threads belong to the engine.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}


def helper(function: F) -> F:
    """Make a function callable from compiled code."""
    return register_jitable(_nrt=True, **_OPTIONS)(function)


def leaf(function: F) -> F:
    """A helper that allocates nothing, and so is spared reference counting."""
    return register_jitable(_nrt=False, **_OPTIONS)(function)


def inlined(function: F) -> F:
    """A leaf for inner loops, where a call would spill the vector registers."""
    return register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function)


def reducing(function: F) -> F:
    """A leaf whose sums may be reordered, which lets LLVM vectorise them."""
    return register_jitable(_nrt=False, fastmath={"reassoc"}, **_OPTIONS)(function)


def loop(function: F) -> F:
    """Like `reducing`, and also compiled when Python calls it."""
    compiled = numba.njit(nogil=True, fastmath={"reassoc"}, **_OPTIONS)(function)

    def call(*args: Any) -> Any:
        return compiled(*args)

    _compile_as(call, wraps(function)(lambda *args: function), _nrt=False, fastmath={"reassoc"})
    return cast(F, call)


def builtin(typer: Callable[..., Any]) -> Callable[..., Any]:
    """A function for compiled code that writes its own instructions."""
    return cast(Callable[..., Any], intrinsic(typer))


def by_class(method: Callable[..., Any], *, allocates: bool = False) -> Callable[..., Any]:
    """A function that calls its first argument's own method of this name and signature.

    Compiled code cannot call a named tuple's methods, and teaching numba to would hide the fields
    of the same names in everyone else's named tuples. A class without the method gets `method`.
    """
    name = method.__name__

    def call(self: Any, *args: Any) -> Any:
        return getattr(type(self), name, method)(self, *args)

    @wraps(method)
    def find(self: Any, *args: Any) -> Any:
        return getattr(self.instance_class, name, method)

    _compile_as(call, find, _nrt=allocates)
    return call


def _compile_as(call: Callable[..., Any], find: Callable[..., Any], **options: Any) -> None:
    """In compiled code, `call` is the function that `find` returns for its arguments' types."""
    overload(call, jit_options=cast(Any, options | _OPTIONS), strict=False)(find)


class kernel:
    """A function that Python calls, compiled on first use, cached on disk and free of the GIL.

    Its first argument is the rows, in any layout, read-only or not. Left to itself numba would
    compile each such variant anew, so the variant is chosen here from the rows' dtype and the
    other arguments' classes. Those must therefore keep one dtype each, and be C-contiguous.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.interpreted = function
        self._dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
        with suppress(RuntimeError):  # neither the install nor the home folder can hold a cache
            self._dispatcher._cache = KernelCache(function)  # type: ignore[no-untyped-call]
        self._variants: dict[Any, tuple[Callable[..., Any], int]] = {}

    def __call__(self, *args: Any) -> Any:
        return self._variant(*args)[0](*args)

    def address(self, *args: Any) -> int:
        """Where the variant for such arguments lies, for `call_at`."""
        return self._variant(*args)[1]

    def _variant(self, first: Any, *args: Any) -> tuple[Callable[..., Any], int]:
        key = (getattr(first, "dtype", None), *map(type, args))
        if key not in self._variants:
            kind = _type_of(first)
            kinds = (
                kind.copy(layout="A") if getattr(kind, "ndim", 0) == 2 else kind,
                *map(_type_of, args),
            )
            with _without_collection():
                entry = self._dispatcher.compile(kinds)
            result = self._dispatcher.overloads[kinds]
            address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
            self._variants[key] = entry, address
        return self._variants[key]


@contextmanager
def _without_collection() -> Iterator[None]:
    """The compiler makes many objects, and searching them for cycles is an eighth of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _type_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return types.Array(numba.from_dtype(value.dtype), value.ndim, "C")
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type_of(field) for field in value], type(value))
    return numba.typeof(value)


@builtin
def call_at(context: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at `address`, which returns a float.

    A call by name would copy the kernel into each caller, and optimise it again there.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, tuple(arguments)
        pointer = convention.get_function_type(types.float64, kinds).as_pointer()
        function, given = builder.inttoptr(values[0], pointer), unpack_tuple(builder, values[1])
        status, result = convention.call_function(builder, function, types.float64, kinds, given)
        with builder.if_then(status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(address, arguments), lower


@builtin
def with_first(context: Any, record: Any, value: Any) -> Any:
    """A named tuple with its first field replaced; numba lacks `_replace`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return impl_ret_borrowed(context, builder, record, builder.insert_value(*values, 0))

    return record(record, record[0]), lower
