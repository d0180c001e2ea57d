"""A vector register as a numba value, so that kernels say how they are vectorised.

A vector holds `lanes(array)` consecutive numbers and supports `+ - * /`, with scalars too. A pair
is a vector of two registers, whose instructions alternate, so that neither half waits for its own.
LLVM's own vectoriser neither blocks loops over registers nor vectorises `pow`, and takes several
times longer to compile. This is the only file that speaks LLVM, and it names no instruction set.
"""

import math
import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

from dfcm.kernels.jit import builtin, inlined

_REGISTER_BITS = 512 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 256
_I32 = ir.IntType(32)

Emit = Callable[..., Any]


class VectorType(types.Type):
    def __init__(self, dtype: Any, registers: int = 1) -> None:
        self.dtype = dtype
        self.lanes = registers * _REGISTER_BITS // dtype.bitwidth
        self.scalar = ir.DoubleType() if dtype.bitwidth == 64 else ir.FloatType()
        self.floats = ir.VectorType(self.scalar, self.lanes)
        self.integers = ir.VectorType(ir.IntType(dtype.bitwidth), self.lanes)
        super().__init__(f"Vector({dtype}, {registers})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.floats)  # type: ignore[no-untyped-call]


class _Emitter:
    """Writes the instructions of one operation on vectors of one type."""

    def __init__(self, context: Any, builder: Any, signature: Any, registers: int = 1) -> None:
        self.context, self.ir, self.kinds = context, builder, signature.args
        self.vector = _vector_among(self.kinds, registers)

    def vectors(self, *values: Any) -> list[Any]:
        """The operation's arguments, with each scalar repeated across the lanes."""
        return [self.spread(value, kind) for value, kind in zip(values, self.kinds, strict=True)]

    def spread(self, value: Any, kind: Any) -> Any:
        if isinstance(kind, VectorType):
            return value
        value = self.context.cast(self.ir, value, kind, self.vector.dtype)
        first = self.ir.insert_element(self.vector.floats(ir.Undefined), value, _I32(0))
        return self.ir.shuffle_vector(first, first, ir.VectorType(_I32, self.vector.lanes)(None))

    def address(self, array: Any, i: Any, j: Any, of: Any) -> Any:
        view = self.context.make_array(self.kinds[0])(self.context, self.ir, array)
        item = cgutils.get_item_pointer(self.context, self.ir, self.kinds[0], view, [i, j])
        return self.ir.bitcast(item, of.as_pointer())

    def floats(self, value: float) -> Any:
        return self.vector.floats([value] * self.vector.lanes)

    def integers(self, value: int) -> Any:
        return self.vector.integers([value] * self.vector.lanes)


def _vector_among(kinds: tuple[Any, ...], registers: int) -> VectorType:
    """The first vector's type, or else that of so many registers of the first array's numbers."""
    given = next((kind for kind in kinds if isinstance(kind, VectorType)), None)
    return given or VectorType(kinds[0].dtype, registers)


def _operation(
    returns: Callable[[VectorType], Any] = lambda vector: vector, registers: int = 1
) -> Callable[[Emit], Emit]:
    """Turn `emit(emitter, *arguments)` into a function that compiled code can call."""

    def register(emit: Emit) -> Emit:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(_Emitter(context, builder, signature, registers), *values)

        @wraps(emit)
        def typer(context: Any, *kinds: Any) -> Any:
            return returns(_vector_among(kinds, registers))(*map(types.unliteral, kinds)), lower

        return builtin(typer)

    return register


def _arithmetic(python: Callable[..., Any], instruction: str) -> None:
    @type_callable(python)
    def _(context: Any) -> Any:
        return lambda a, b: next((k for k in (a, b) if isinstance(k, VectorType)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = _Emitter(context, builder, signature).vectors(*values)
        return getattr(builder, instruction)(a, b, flags=["contract"])  # allows fused multiply-add

    for kinds in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(python, *kinds)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _arithmetic(getattr(operator, _name), _instruction)
    _arithmetic(getattr(operator, f"i{_name}"), _instruction)


@_operation(returns=lambda vector: types.intp)
def lanes(emit: _Emitter, array: Any) -> Any:
    """How many of the array's numbers one vector holds."""
    return cgutils.intp_t(emit.vector.lanes)


def _filled(emit: _Emitter, array: Any, value: Any) -> Any:
    """A vector of the array's precision, with `value` in every lane."""
    return emit.spread(value, emit.kinds[1])


def _load(emit: _Emitter, array: Any, i: Any, j: Any) -> Any:
    """The numbers that lie in memory from `array[i, j]` on."""
    return emit.ir.load(emit.address(array, i, j, emit.vector.floats), align=1)


filled, filled_pair = _operation()(_filled), _operation(registers=2)(_filled)
load, load_pair = _operation()(_load), _operation(registers=2)(_load)


@_operation()
def load_column(emit: _Emitter, array: Any, i: Any, j: Any) -> Any:
    """`array[i : i + lanes, j]`, whatever the strides."""
    vector = emit.vector.floats(ir.Undefined)
    for lane in range(emit.vector.lanes):
        item = emit.address(array, emit.ir.add(i, i.type(lane)), j, emit.vector.scalar)
        vector = emit.ir.insert_element(vector, emit.ir.load(item, align=1), _I32(lane))
    return vector


@_operation(returns=lambda vector: types.none)
def prefetch(emit: _Emitter, array: Any, i: Any, j: Any) -> Any:
    """Ask for the memory at `array[i, j]` ahead of its use. It need not exist."""
    address = emit.address(array, i, j, ir.IntType(8))
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(emit.ir.module, kind, "llvm.prefetch.p0")
    emit.ir.call(function, [address, _I32(0), _I32(2), _I32(1)])
    return emit.context.get_dummy_value()


@_operation(returns=lambda vector: types.none)
def store(emit: _Emitter, array: Any, i: Any, j: Any, vector: Any) -> Any:
    """`array[i, j : j + lanes] = vector`."""
    address = emit.address(array, i, j, emit.vector.floats)
    emit.ir.store(emit.spread(vector, emit.kinds[3]), address, align=1)
    return emit.context.get_dummy_value()


@_operation()
def if_less(emit: _Emitter, a: Any, b: Any, x: Any, y: Any) -> Any:
    """`x if a < b else y` in each lane, so `y` where either is NaN."""
    a, b, x, y = emit.vectors(a, b, x, y)
    return emit.ir.select(emit.ir.fcmp_ordered("<", a, b), x, y)


@_operation()
def if_gap(emit: _Emitter, a: Any, x: Any, y: Any) -> Any:
    """`x if isnan(a) else y` in each lane."""
    a, x, y = emit.vectors(a, x, y)
    return emit.ir.select(emit.ir.fcmp_unordered("uno", a, a), x, y)


@_operation()
def root(emit: _Emitter, vector: Any) -> Any:
    """The square root of each lane."""
    name = f"llvm.sqrt.v{emit.vector.lanes}f{emit.vector.dtype.bitwidth}"
    kind = ir.FunctionType(vector.type, [vector.type])
    return emit.ir.call(cgutils.get_or_insert_function(emit.ir.module, kind, name), [vector])


@_operation(returns=lambda vector: vector.dtype)
def total(emit: _Emitter, vector: Any) -> Any:
    """The sum of the lanes."""
    while (half := vector.type.count // 2) > 0:
        picks = (ir.VectorType(_I32, half)(list(range(at, at + half))) for at in (0, half))
        vector = emit.ir.fadd(*(emit.ir.shuffle_vector(vector, vector, pick) for pick in picks))
    return emit.ir.extract_element(vector, _I32(0))


def _series(coefficients: list[float], single: int) -> Any:
    """A power series, of which float32 needs only `single` terms."""

    @_operation()
    def estrin(emit: _Emitter, x: Any) -> Any:
        needed = len(coefficients) if emit.vector.dtype.bitwidth == 64 else single
        terms, b = [emit.floats(value) for value in coefficients[:needed]], emit.ir
        while len(terms) > 1:  # pairs do not wait for each other, as Horner's steps would
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [
                b.fadd(low, b.fmul(high, x, flags=["contract"]), flags=["contract"])
                for low, high in pairs
            ] + terms[len(terms) // 2 * 2 :]
            x = b.fmul(x, x)
        return terms[0]

    return estrin


_log2_series = _series([2 / math.log(2) / (2 * k + 1) for k in range(8)], single=4)
_exp2_series = _series([math.log(2) ** k / math.factorial(k) for k in range(12)], single=7)


@_operation(returns=lambda vector: types.UniTuple(vector, 2))
def _frexp(emit: _Emitter, x: Any) -> Any:
    """Split x into a fraction within a factor sqrt(2) of 1, and a power of two."""
    b, vector = emit.ir, emit.vector
    point = emit.integers(np.finfo(vector.dtype.name).nmant)
    bits = b.bitcast(x, vector.integers)
    exponent = b.ashr(b.sub(bits, b.bitcast(emit.floats(0.5**0.5), vector.integers)), point)
    fraction = b.bitcast(b.sub(bits, b.shl(exponent, point)), vector.floats)
    narrow = b.trunc(exponent, ir.VectorType(_I32, vector.lanes))
    return cgutils.pack_array(b, [fraction, b.sitofp(narrow, vector.floats)])


@_operation(returns=lambda vector: types.UniTuple(vector, 2))
def _split_exp2(emit: _Emitter, y: Any) -> Any:
    """`y - round(y)` and `2 ** round(y)`, flushed to 0 well before denormals, which are slow."""
    b, vector = emit.ir, emit.vector
    info = np.finfo(vector.dtype.name)
    lowest = emit.floats(0.75 * info.minexp)
    flushed = b.fcmp_ordered("<", y, lowest)
    y = b.select(flushed, lowest, y)
    # Adding this rounds y, and leaves the biased exponent in the lowest bits.
    rounder = emit.floats(1.5 * 2.0**info.nmant + info.maxexp - 1)
    rounded = b.fadd(y, rounder)
    bits = b.shl(b.bitcast(rounded, vector.integers), emit.integers(info.nmant))
    whole = b.select(flushed, emit.floats(0.0), b.bitcast(bits, vector.floats))
    return cgutils.pack_array(b, [b.fsub(y, b.fsub(rounded, rounder)), whole])


@inlined
def log2(x: Any) -> Any:
    fraction, whole = _frexp(x)
    z = (fraction - 1.0) / (fraction + 1.0)
    return whole + z * _log2_series(z * z)


@inlined
def exp2(y: Any) -> Any:
    """`2 ** y` for y <= 0."""
    rest, scale = _split_exp2(y)
    return _exp2_series(rest) * scale


@inlined
def power(x: Any, exponent: float) -> Any:
    """`x ** exponent` for x >= 0 and a result of at most 1, to about 1e-13 in float64."""
    return exp2(log2(x) * exponent)


@inlined
def half_power(x: Any, halves: int) -> Any:
    """`x ** (halves / 2)` for two halves or more, by squaring."""
    result, whole = root(x) if halves & 1 else x * 0.0 + 1.0, halves >> 1
    while whole > 1:
        result, x, whole = result * x if whole & 1 else result, x * x, whole >> 1
    return result * x
