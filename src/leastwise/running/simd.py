"""Vector registers for compiled kernels, where the compiler cannot find them by itself.

A vector is a whole number of registers of float64. It has `+`, `-` and `*`, and a product that is
added fuses with the sum. Places are counted in numbers from an array's start, and never checked.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import codegen, config
from numba.extending import intrinsic, models, overload, register_model

from leastwise.arrays import Floats

# Numba's cache tells processors apart, so a kernel may depend on this.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4
LINE = 64  # bytes in a line of the cache
_WORD = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        self.form = ir.VectorType(ir.DoubleType(), lanes)
        super().__init__(f"Vector({lanes})")


@register_model(Vector)
class _Registers(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.form)


def _instruction(typer: Callable[..., Any]) -> Any:
    """`typer` takes the arguments' types, and gives a signature and the code to generate."""
    return intrinsic(prefer_literal=True)(typer)


@_instruction
def zeros(typing: Any, registers: Any) -> Any:
    """The count of registers must be a constant, and a power of two."""
    vector = Vector(LANES * registers.literal_value)
    return vector(registers), lambda *_: vector.form(None)


@_instruction
def spread(typing: Any, number: Any, like: Any) -> Any:
    """The number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(like.form(None), values[0], _WORD(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_WORD, like.form.count)(None))

    return like(types.float64, like), generate


@_instruction
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        [rest], count = values, vector.form.count
        while count := count // 2:
            halves = (ir.VectorType(_WORD, count)([*range(at, at + count)]) for at in (0, count))
            rest = builder.fadd(*(builder.shuffle_vector(rest, rest, half) for half in halves))
        return builder.extract_element(rest, _WORD(0))

    return types.float64(vector), generate


@_instruction
def load(typing: Any, array: Any, place: Any, like: Any) -> Any:
    """From an array of float64 or float32."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), like.form.count)
        numbers = builder.load(_pointer(context, builder, array, values, stored), align=1)
        return numbers if stored == like.form else builder.fpext(numbers, like.form)

    return like(array, types.intp, like), generate


@_instruction
def store(typing: Any, array: Any, place: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, values, vector.form), align=1)

    return types.void(array, types.intp, vector), generate


@_instruction
def address(typing: Any, array: Any, place: Any) -> Any:
    """Unlike `array.ctypes`, it counts no references, which is slow in an inner loop."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, values, ir.IntType(8))
        return builder.ptrtoint(pointer, context.get_value_type(types.intp))

    return types.intp(array, types.intp), generate


def whole_registers(width: int, registers: int = 1) -> int:
    """The width, rounded up to fill vectors of so many registers."""
    return -(-width // (registers * LANES)) * registers * LANES


def aligned(rows: int, width: int) -> Floats:
    """Zeros that start on a line of the cache. A register that spans two lines is slow to move."""
    cells = np.zeros(rows * width + LINE // 8)
    start = -cells.ctypes.data % LINE // 8
    return cells[start : start + rows * width].reshape(rows, width)


@_instruction
def prefetch(typing: Any, address: Any) -> Any:
    """Ask for a line of memory that will soon be read. A wrong address does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        byte = ir.IntType(8).as_pointer()
        shape = ir.FunctionType(ir.VoidType(), [byte, _WORD, _WORD, _WORD])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte], shape)
        builder.call(function, [builder.inttoptr(values[0], byte), _WORD(0), _WORD(2), _WORD(1)])

    return types.void(types.intp), generate


@_instruction
def differentiate(typing: Any, handle: Any, y: Any, scores: Any, outputs: Any) -> Any:
    """Call a loss's `row_derivative`, given its address and parameter, and the scores' address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, parameter = (builder.extract_value(values[0], place) for place in (0, 1))
        pointer = builder.inttoptr(values[2], ir.DoubleType().as_pointer())
        arguments = [values[1], pointer, values[3], parameter]
        shape = ir.FunctionType(ir.VoidType(), [one.type for one in arguments])
        builder.call(builder.inttoptr(address, shape.as_pointer()), arguments)

    return types.void(handle, types.float64, types.intp, types.intp), generate


def _pointer(context: Any, builder: Any, array: Any, values: Any, form: Any) -> Any:
    start = context.make_array(array)(context, builder, values[0]).data
    return builder.bitcast(builder.gep(start, [values[1]]), form.as_pointer())


def _lanewise(build: Callable[[Any, Any, Any], Any]) -> Any:
    @_instruction
    def apply(typing: Any, left: Any, right: Any) -> Any:
        return left(left, right), lambda context, builder, _, values: build(builder, *values)

    return apply


def _define(sign: Callable[..., Any], name: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]))

    def operate(left: Any, right: Any) -> Any:
        return apply(left, right)

    def choose(left: Any, right: Any) -> Any:
        return operate if isinstance(left, Vector) else None

    overload(sign)(choose)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.isub, "fsub")
_define(operator.mul, "fmul")
# Each keeps its first argument unless the second beats it, so a NaN there is passed over.
lesser = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
greater = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
