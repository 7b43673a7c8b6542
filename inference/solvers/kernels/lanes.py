"""A short float32 vector for numba kernels.

Numba's own vectoriser gives up on loops that carry several sums or choose among components. Kernels that
compute on `Lanes` values are vector code by construction, and LLVM splits them to suit any processor.
Arithmetic and comparisons work as on scalars; a comparison gives a mask for `where`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import carray, extending, njit, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from ...runtime.kernels import helper as helper
from ...runtime.kernels import inlined as inlined
from ...runtime.kernels import kernel as kernel

WIDTH = 16
#: How many sums an inner loop should carry. Two multiply-add units stay busy only with eight registers in
#: flight. A value takes one register with AVX-512, and with AVX2 two of only sixteen.
SUMS = 8 if binding.get_host_cpu_features().get("avx512f") else 4

# Its type hint does not know that callers leave out the first argument.
intrinsic: Any = extending.intrinsic

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FUSABLE = ("contract",)


class _VectorType(types.Type):
    def __init__(self, name: str, representation: ir.VectorType) -> None:
        super().__init__(name)
        self.vector = representation


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.vector)


_lanes = _VectorType("Lanes", _FLOATS)
_mask = _VectorType("LaneMask", ir.VectorType(ir.IntType(1), WIDTH))


def _constant(vector_type: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(vector_type, [value] * WIDTH)


def _broadcast(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if value_type == _lanes:
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    first = builder.insert_element(ir.Constant(_FLOATS, None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _constant(_INTEGERS, 0))


def _lanewise(result: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic of two operands, each a vector or a scalar."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = zip(args, signature.args, strict=True)
            return emit(builder, *(_broadcast(context, builder, *operand) for operand in operands))

        return result(left, right), generate

    return apply


def _define(operators: list[Any], result: Any, emit: Callable[..., Any]) -> None:
    """As `_lanewise`, for Python's operators. An overload would compile a function for each pair of types."""

    def typer(left: Any, right: Any) -> Any:
        return result if _lanes in (left, right) else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(
            builder, *(_broadcast(context, builder, *each) for each in zip(args, signature.args, strict=True))
        )

    for python_operator in operators:
        type_callable(python_operator)(lambda _: typer)
        for operands in (_lanes, _lanes), (_lanes, types.Any), (types.Any, _lanes):
            lower_builtin(python_operator, *operands)(generate)


_define([operator.add, operator.iadd], _lanes, lambda b, x, y: b.fadd(x, y, flags=_FUSABLE))
_define([operator.sub, operator.isub], _lanes, lambda b, x, y: b.fsub(x, y, flags=_FUSABLE))
_define([operator.mul, operator.imul], _lanes, lambda b, x, y: b.fmul(x, y, flags=_FUSABLE))
_define([operator.truediv], _lanes, lambda b, x, y: b.fdiv(x, y))
_define([operator.lt], _mask, lambda b, x, y: b.fcmp_ordered("<", x, y))
_define([operator.gt], _mask, lambda b, x, y: b.fcmp_ordered(">", x, y))
_define([operator.eq], _mask, lambda b, x, y: b.fcmp_ordered("==", x, y))

larger = _lanewise(_lanes, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
smaller = _lanewise(_lanes, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """A vector with this scalar in every lane."""
    return _lanes(value), lambda context, builder, _, args: _broadcast(context, builder, args[0], value)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(
            args[0],
            _broadcast(context, builder, args[1], chosen),
            _broadcast(context, builder, args[2], other),
        )

    return _lanes(mask, chosen, other), generate


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _stored_as(array: Any) -> ir.VectorType | None:
    if array.layout != "C" or array.dtype not in (types.float32, types.int8, types.int16):
        return None
    return _FLOATS if array.dtype == types.float32 else ir.VectorType(ir.IntType(array.dtype.bitwidth), WIDTH)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """WIDTH values of a C-contiguous float32, int8 or int16 array, from an unchecked flat offset."""
    stored = _stored_as(array)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = builder.load(_address(context, builder, array, args[0], args[1], stored), align=1)
        return vector if stored == _FLOATS else builder.sitofp(vector, _FLOATS)

    return None if stored is None else (_lanes(array, types.intp), generate)


@intrinsic
def load_one(_: Any, array: Any, offset: Any) -> Any:
    """One float32 from an unchecked flat offset, in every lane. It skips the test for a negative index."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, array, args[0], args[1], ir.FloatType()))
        return _broadcast(context, builder, value, types.float32)

    return (_lanes(array, types.intp), generate) if _stored_as(array) == _FLOATS else None


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """The reverse of `load`."""
    stored = _stored_as(array)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = args[2] if stored == _FLOATS else builder.fptosi(args[2], stored)
        builder.store(vector, _address(context, builder, array, args[0], args[1], stored), align=1)
        return context.get_dummy_value()

    return None if stored is None else (types.void(array, types.intp, value), generate)


@inlined
def add_to(array: np.ndarray, offset: int, value: Any) -> None:
    store(array, offset, load(array, offset) + value)


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector, half = args[0], WIDTH // 2
        while half:
            shifted = ir.Constant(_INTEGERS, [(lane + half) % WIDTH for lane in range(WIDTH)])
            vector, half = builder.fadd(vector, builder.shuffle_vector(vector, vector, shifted)), half // 2
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float32(value), generate


@intrinsic
def split(_: Any, value: Any) -> Any:
    """A positive vector's mantissa in [sqrt(1/2), sqrt(2)), and its exponent of two."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], _INTEGERS)
        above_root_half = builder.sub(bits, _constant(_INTEGERS, 0x3F3504F3))
        exponent = builder.ashr(above_root_half, _constant(_INTEGERS, 23))
        mantissa = builder.sub(bits, builder.shl(exponent, _constant(_INTEGERS, 23)))
        parts = [builder.bitcast(mantissa, _FLOATS), builder.sitofp(exponent, _FLOATS)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_lanes, 2)(value), generate


@intrinsic
def _nearest_power_of_two(_: Any, exponent: Any) -> Any:
    """The nearest whole number to an exponent in (-126, 127), and two to that power."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.fptosi(builder.fadd(args[0], _constant(_FLOATS, 127.5)), _INTEGERS)
        whole = builder.sitofp(builder.sub(biased, _constant(_INTEGERS, 127)), _FLOATS)
        power = builder.bitcast(builder.shl(biased, _constant(_INTEGERS, 23)), _FLOATS)
        return context.make_tuple(builder, signature.return_type, [whole, power])

    return types.UniTuple(_lanes, 2)(exponent), generate


@inlined
def log(value: Any) -> Any:
    """The natural logarithm of positive lanes, by the series of 2 artanh((m - 1) / (m + 1))."""
    mantissa, exponent = split(value)
    z = (mantissa - 1) / (mantissa + 1)
    square = z * z
    series = 2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7 + square * (2 / 9))))
    return exponent * np.log(2) + z * series


@inlined
def exp(value: Any) -> Any:
    """The exponential of lanes, held between exp(-80) and exp(80)."""
    value = smaller(larger(value, -80), 80)
    whole, power = _nearest_power_of_two(value * (1 / np.log(2)))
    r = value - whole * np.log(2)
    return power * (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))))))


@inlined
def log_sum(first: Any, second: Any) -> Any:
    """log(exp(first) + exp(second))."""
    return larger(first, second) + log(1 + exp(larger(smaller(first - second, second - first), -30)))


@intrinsic
def uniform(_: Any, stream: Any) -> Any:
    """Lanes uniform in (0, 1), from a state made by `random_stream`: xoshiro128+ in each lane."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        places = [
            _address(context, builder, stream, args[0], cgutils.intp_t(word * WIDTH), _INTEGERS)
            for word in range(4)
        ]
        a, b, c, d = (builder.load(place, align=4) for place in places)
        top_bits = builder.lshr(builder.add(a, d), _constant(_INTEGERS, 9))
        c, d = builder.xor(c, a), builder.xor(d, b)
        state = (
            builder.xor(a, d),
            builder.xor(b, c),
            builder.xor(c, builder.shl(b, _constant(_INTEGERS, 9))),
            builder.or_(builder.shl(d, _constant(_INTEGERS, 11)), builder.lshr(d, _constant(_INTEGERS, 21))),
        )
        for word, place in zip(state, places, strict=True):
            builder.store(word, place, align=4)
        centred = builder.fadd(builder.sitofp(top_bits, _FLOATS), _constant(_FLOATS, 0.5))
        return builder.fmul(centred, _constant(_FLOATS, 2.0**-23))

    return _lanes(stream), generate


def random_stream(rng: np.random.Generator) -> np.ndarray:
    """The state of `uniform`: four words for each lane."""
    return rng.integers(1, 2**32, size=(4, WIDTH), dtype=np.uint32)


@intrinsic
def _stack_room(_: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.ArrayType(_FLOATS, SUMS))
        return builder.bitcast(room, ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(), generate


@njit(inline="always")
def registers() -> np.ndarray:
    """Room for SUMS vectors, which stay in registers if every loop over them has a constant length."""
    return carray(_stack_room(), SUMS * WIDTH)


@inlined
def aligned_zeros(size: int) -> np.ndarray:
    """float32 zeros that begin on a cache line, so that no vector straddles two."""
    room = np.zeros(size + WIDTH, np.float32)
    skip = (WIDTH - np.intp(room.ctypes.data) // 4 % WIDTH) % WIDTH
    return room[skip : skip + size]


def padded(array: np.ndarray, fill: float, dtype: type = np.float32) -> np.ndarray:
    """A C-contiguous copy whose last axis is filled up to a multiple of WIDTH."""
    length = array.shape[-1]
    result = np.empty((*array.shape[:-1], -(-length // WIDTH) * WIDTH), dtype)
    result[..., :length] = array
    result[..., length:] = fill
    return result
