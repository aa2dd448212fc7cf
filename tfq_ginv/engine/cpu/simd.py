"""Explicit vector arithmetic for Numba.

`Lanes` is one machine vector of reals. `Pack` is a complex vector, held as two `Lanes`. Both are
loaded from flat real arrays, indexed in units of their own size.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global
from numba.extending import (
    intrinsic,
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
)

from tfq_ginv.engine.cpu.plan import BLOCK, LANE_FIELD
from tfq_ginv.jit import jit

Array = np.ndarray
_Parts = Sequence[ir.Value]
_Emit = Callable[..., ir.Value]

_FEATURES = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32
REGISTERS = 32 if VECTOR_BYTES == 64 else 16  # of that size

_INT32 = ir.IntType(32)
# Enough to form fused multiply-adds. NaN and infinity keep their meaning.
_FLAGS = ["contract", "reassoc", "nsz"]
# No reference counts, no check of a division by zero, and no entry point for C.
BARE: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., object], **options: object) -> Dispatcher:
    """Compiles a function that only other kernels call, and that allocates nothing."""
    compiled = jit(function, cache=False, no_cpython_wrapper=True, **BARE, **options)
    # Numba would compile it again for each distinct constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: template([*map(types.unliteral, args)], kws)
    return compiled


inlined = functools.partial(kernel, forceinline=True)


class Lanes(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        self.count = 8 * VECTOR_BYTES // dtype.bitwidth
        scalar = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.vector = ir.VectorType(scalar, self.count)
        super().__init__(f"Lanes({dtype})")


class Pack(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Pack({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: object, kind: Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


@register_model(Pack)
class _PackModel(models.StructModel):
    def __init__(self, manager: object, kind: Pack) -> None:
        super().__init__(manager, kind, [(part, Lanes(kind.dtype)) for part in ("real", "imag")])


make_attribute_wrapper(Pack, "real", "real")
make_attribute_wrapper(Pack, "imag", "imag")


class _Emitter:
    """Emits the instructions of one operation. A `Pack` is a pair and a buffer a pointer here."""

    def __init__(self, builder: ir.IRBuilder, lanes: Lanes) -> None:
        self.builder, self.lanes = builder, lanes
        self.add, self.sub, self.mul, self.truediv = (
            functools.partial(method, flags=_FLAGS)
            for method in (builder.fadd, builder.fsub, builder.fmul, builder.fdiv)
        )

    def at(self, buffer: ir.Value, index: ir.Value, stride: int = 1, part: int = 0) -> ir.Value:
        index = self.builder.add(self.builder.mul(index, index.type(stride)), index.type(part))
        return self.builder.gep(self.builder.bitcast(buffer, self.pointer), [index])

    @property
    def pointer(self) -> ir.Type:
        return self.lanes.vector.as_pointer()

    def load(self, address: ir.Value) -> ir.Value:
        return self.builder.load(address, align=4)

    def store(self, address: ir.Value, value: ir.Value) -> None:
        self.builder.store(value, address, align=4)

    def constant(self, value: float) -> ir.Value:
        return self.lanes.vector([value] * self.lanes.count)

    def broadcast(self, scalar: ir.Value, count: int) -> ir.Value:
        single = self.builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _INT32(0))
        return self.builder.shuffle_vector(single, single, ir.VectorType(_INT32, count)(None))

    def call(self, name: str, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)


def _lowering(emit: _Emit) -> Callable[..., ir.Value]:
    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Parts
    ) -> ir.Value:
        def unwrap(kind: types.Type, value: ir.Value) -> ir.Value:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if isinstance(kind, Pack):
                return builder.extract_value(value, 0), builder.extract_value(value, 1)
            if isinstance(kind, types.Integer):
                return context.cast(builder, value, kind, types.int64)
            if isinstance(kind, types.Float):
                return context.cast(builder, value, kind, signature.args[0].dtype)
            return value

        emitter = _Emitter(builder, Lanes(signature.args[0].dtype))
        result = emit(emitter, *map(unwrap, signature.args, arguments))
        if isinstance(signature.return_type, Pack):
            return cgutils.make_anonymous_struct(builder, result)
        return context.get_dummy_value() if result is None else result

    return lower


def _operation(returns: Callable[[types.Float], types.Type]) -> Callable[[_Emit], _Emit]:
    """Makes an emitter callable from kernels. Its first argument sets the precision."""

    def define(emit: _Emit) -> _Emit:
        class Typing(AbstractTemplate):
            key = emit

            def generic(self, arguments: Sequence[types.Type], keywords: object) -> Signature:
                return returns(arguments[0].dtype)(*map(types.unliteral, arguments))

        infer_global(emit, types.Function(Typing))
        lower_builtin(emit, types.VarArg(types.Any))(_lowering(emit))
        return emit

    return define


def _nothing(dtype: types.Float) -> types.Type:
    return types.void


def _arithmetic(name: str) -> Callable[..., ir.Value]:
    def emit(e: _Emitter, a: ir.Value | _Parts, b: ir.Value | _Parts) -> ir.Value | _Parts:
        combine = getattr(e, name)
        if not isinstance(b, tuple):
            return combine(a, b)
        if not isinstance(a, tuple):
            return combine(a, b[0]), combine(a, b[1])
        if name != "mul":
            return combine(a[0], b[0]), combine(a[1], b[1])
        return (
            e.sub(e.mul(a[0], b[0]), e.mul(a[1], b[1])),
            e.add(e.mul(a[0], b[1]), e.mul(a[1], b[0])),
        )

    return _lowering(emit)


def _define_operator(name: str, function: Callable[..., object]) -> None:
    complex_operands = {"mul": [(Pack, Pack), (Lanes, Pack)], "truediv": []}
    operands = [(Lanes, Lanes), *complex_operands.get(name, [(Pack, Pack)])]
    type_callable(function)(lambda _: lambda a, b: b if (type(a), type(b)) in operands else None)
    for pair in operands:
        lower_builtin(function, *pair)(_arithmetic(name))


for _name in ("add", "sub", "mul", "truediv"):
    _define_operator(_name, getattr(operator, _name))
    _define_operator(_name, getattr(operator, "i" + _name))


@_operation(lambda _: types.int64)
def lane_count(e: _Emitter, like: ir.Value) -> ir.Value:
    return ir.IntType(64)(e.lanes.count)


@_operation(Pack)
def load(e: _Emitter, buffer: ir.Value, index: ir.Value) -> _Parts:
    return [e.load(e.at(buffer, index, 2, part)) for part in (0, 1)]


@_operation(Lanes)
def load_real(e: _Emitter, buffer: ir.Value, index: ir.Value) -> ir.Value:
    return e.load(e.at(buffer, index))


@_operation(_nothing)
def store(e: _Emitter, buffer: ir.Value, index: ir.Value, value: ir.Value | _Parts) -> None:
    parts = value if isinstance(value, tuple) else (value,)
    for part, vector in enumerate(parts):
        e.store(e.at(buffer, index, len(parts), part), vector)


@_operation(_nothing)
def accumulate(e: _Emitter, value: ir.Value, sums: ir.Value, index: ir.Value) -> None:
    """Adds `value` to a row of double-precision `sums`."""
    wide = ir.VectorType(ir.DoubleType(), e.lanes.count)
    address = e.builder.gep(e.builder.bitcast(sums, wide.as_pointer()), [index])
    value = value if value.type == wide else e.builder.fpext(value, wide)
    e.store(address, e.add(e.load(address), value))


@_operation(Lanes)
def splat(e: _Emitter, like: ir.Value, value: ir.Value) -> ir.Value:
    return e.broadcast(value, e.lanes.count)


@_operation(Pack)
def pack(e: _Emitter, real: ir.Value, imag: ir.Value) -> _Parts:
    return real, imag


@_operation(Pack)
def zero(e: _Emitter, like: ir.Value) -> _Parts:
    return e.constant(0), e.constant(0)


@_operation(Lanes)
def away_from_zero(e: _Emitter, value: ir.Value, least: ir.Value) -> ir.Value:
    """`value`, or `least` in the lanes where that is larger in size."""
    least = e.broadcast(least, e.lanes.count)
    is_small = e.builder.fcmp_ordered("<", e.mul(value, value), e.mul(least, least))
    return e.builder.select(is_small, least, value)


@_operation(Pack)
def conjugate(e: _Emitter, value: _Parts) -> _Parts:
    return value[0], e.builder.fneg(value[1], flags=_FLAGS)


@_operation(Pack)
def times_i(e: _Emitter, value: _Parts) -> _Parts:
    return e.builder.fneg(value[1], flags=_FLAGS), value[0]


@_operation(Lanes)
def signs(e: _Emitter, like: ir.Value, mask: ir.Value, parity: ir.Value) -> ir.Value:
    """(-1)^(parity + popcount(lane & mask)) in each lane."""
    builder, rows = e.builder, 1 << LANE_FIELD
    values = [
        e.lanes.vector(
            [(-1.0) ** ((row & (lane | rows)).bit_count()) for lane in range(e.lanes.count)]
        )
        for row in range(2 * rows)
    ]
    name = f"signs_{e.lanes.dtype}"
    table = builder.module.globals.get(name) or cgutils.global_constant(
        builder.module, name, ir.ArrayType(e.lanes.vector, len(values))(values)
    )
    odd = builder.shl(builder.and_(parity, parity.type(1)), parity.type(LANE_FIELD))
    return e.load(e.at(table, builder.or_(builder.and_(mask, mask.type(rows - 1)), odd)))


@_operation(Lanes)
def matching(e: _Emitter, like: ir.Value, mask: ir.Value, value: ir.Value) -> ir.Value:
    """1 in the lanes where lane & mask == value, and 0 in the others."""
    builder, count = e.builder, e.lanes.count
    lanes = ir.VectorType(mask.type, count)(list(range(count)))
    masked = builder.and_(lanes, e.broadcast(mask, count))
    same = builder.icmp_unsigned("==", masked, e.broadcast(value, count))
    return builder.select(same, e.constant(1), e.constant(0))


@_operation(Pack)
def exchange(e: _Emitter, value: _Parts, mask: ir.Value) -> _Parts:
    """Moves each lane to lane ^ mask."""
    builder, count, words = e.builder, e.lanes.count, VECTOR_BYTES // 4
    mask = builder.trunc(mask, _INT32)
    if "+avx2" in _FEATURES:
        name = "llvm.x86.avx512.permvar.sf.512" if words == 16 else "llvm.x86.avx2.permps"
        word_mask = e.broadcast(builder.mul(mask, _INT32(words // count)), words)
        order = builder.xor(word_mask.type(list(range(words))), word_mask)
        as_words = (builder.bitcast(part, ir.VectorType(ir.FloatType(), words)) for part in value)
        return [builder.bitcast(e.call(name, part, order), e.lanes.vector) for part in as_words]
    for bit in (1 << k for k in range(count.bit_length() - 1)):
        order = ir.VectorType(_INT32, count)([lane ^ bit for lane in range(count)])
        moves = builder.icmp_unsigned("!=", builder.and_(mask, _INT32(bit)), _INT32(0))
        value = [builder.select(moves, builder.shuffle_vector(v, v, order), v) for v in value]
    return value


@_operation(Pack)
def phasor(e: _Emitter, turns: ir.Value) -> _Parts:
    """exp(2 pi i turns), from Taylor series at half the reduced angle."""
    bits = e.lanes.dtype.bitwidth
    reduced = e.builder.fsub(turns, e.call(f"llvm.rint.v{e.lanes.count}f{bits}", turns))
    square = e.builder.fmul(reduced, reduced)

    def series(degree: int) -> ir.Value:
        total = None
        for power in range(degree, -1, -2):
            term = e.constant((-1) ** (power // 2) * math.pi**power / math.factorial(power))
            total = term if total is None else e.add(e.mul(total, square), term)
        return total

    degree = 12 if bits == 32 else 20
    cos, sin = series(degree), e.mul(series(degree + 1), reduced)
    twice_sin = e.add(sin, sin)
    return e.sub(e.constant(1), e.mul(twice_sin, sin)), e.mul(twice_sin, cos)


@_operation(_nothing)
def walsh(e: _Emitter, block: ir.Value, first: ir.Value, stride: ir.Value) -> None:
    """The Walsh-Hadamard transform of `BLOCK` real vectors, in place."""
    corner = e.at(block, first)
    addresses = [e.at(corner, stride, row) for row in range(BLOCK)]
    rows = [e.load(address) for address in addresses]
    for bit in (1 << k for k in range(BLOCK.bit_length() - 1)):
        rows = [
            e.builder.fsub(rows[i ^ bit], row) if i & bit else e.builder.fadd(row, rows[i ^ bit])
            for i, row in enumerate(rows)
        ]
    for address, row in zip(addresses, rows, strict=True):
        e.store(address, row)


@intrinsic
def popcount(typing: object, value: types.Type) -> tuple[Signature, Callable[..., ir.Value]]:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])
