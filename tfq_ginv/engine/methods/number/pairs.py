"""The loop that takes most of the time, a 2 x 2 matrix on runs of pairs, in explicit vectors.

LLVM does not vectorise it by itself, since it cannot tell that the runs do not overlap.
"""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing.templates import Signature
from numba.extending import intrinsic

from tfq_ginv.engine.cpu.simd import VECTOR_BYTES

_FLAGS = ["contract", "reassoc", "nsz"]
_DOUBLE, _LANE, _INDEX = ir.DoubleType(), ir.IntType(32), ir.IntType(64)


class _Vectors:
    """Emits code for `width` complex numbers at once, real and imaginary parts alternating."""

    def __init__(self, builder: ir.IRBuilder, width: int, block: Sequence[ir.Value]) -> None:
        """`block` is the matrix's eight real numbers."""
        self._builder, self.width, self._type = builder, width, ir.VectorType(_DOUBLE, 2 * width)
        self._signs = ir.Constant(self._type, [-1.0, 1.0] * width)
        self._reals = [self._spread(part) for part in block[::2]]
        self._imaginaries = [self._times(self._spread(part), self._signs) for part in block[1::2]]
        zero = ir.Constant(self._type, [0.0] * 2 * width)
        self._sums = [cgutils.alloca_once(builder, self._type) for _ in range(4)]
        for total in self._sums:
            builder.store(zero, total)

    def mix(self, arrays: Sequence[ir.Value], i: ir.Value, j: ir.Value) -> None:
        """Multiplies the pairs at i and j of each array. With two, it first adds to the sums."""
        places = [[self._place(array, index) for index in (i, j)] for array in arrays]
        pairs = [[*map(self._load, pair)] for pair in places]
        swaps = [[*map(self._swapped, pair)] for pair in pairs]
        if len(arrays) == 2:
            (p, q), (u, v), (_, q_swapped), (u_swapped, v_swapped) = *pairs, *swaps
            minus_u = self._builder.fneg(u)
            terms = [(p, u_swapped)], [(q, v_swapped)], [(p, v), (minus_u, q)]
            for total, own in zip(
                self._sums, (*terms, [(p, v_swapped), (minus_u, q_swapped)]), strict=True
            ):
                self._builder.store(self._sum_of_products(own, self._builder.load(total)), total)
        for targets, pair, swapped in zip(places, pairs, swaps, strict=True):
            for row, target in zip((slice(2), slice(2, 4)), targets, strict=True):
                factors = self._reals[row] + self._imaginaries[row]
                self._store(
                    self._sum_of_products([*zip(factors, pair + swapped, strict=True)]), target
                )

    def sums(self) -> list[ir.Value]:
        """Im p u*, Im q v*, and the two parts of p v* - u q*, for the pairs (p, q) and (u, v)."""
        vectors = [*map(self._builder.load, self._sums)]
        signed = [one if k == 2 else self._times(one, self._signs) for k, one in enumerate(vectors)]
        totals = []
        for vector in signed:
            total, *rest = (self._builder.extract_element(vector, _LANE(k)) for k in self._lanes)
            for lane in rest:
                total = self._builder.fadd(total, lane, flags=_FLAGS)
            totals.append(total)
        return totals

    @property
    def _lanes(self) -> range:
        return range(2 * self.width)

    def _times(self, first: ir.Value, second: ir.Value) -> ir.Value:
        return self._builder.fmul(first, second, flags=_FLAGS)

    def _sum_of_products(
        self, terms: Sequence[tuple[ir.Value, ir.Value]], total: ir.Value | None = None
    ) -> ir.Value:
        for product in (self._times(*term) for term in terms):
            total = product if total is None else self._builder.fadd(total, product, flags=_FLAGS)
        return total

    def _shuffled(self, vector: ir.Value, lanes: list[int]) -> ir.Value:
        order = ir.Constant(ir.VectorType(_LANE, len(lanes)), lanes)
        return self._builder.shuffle_vector(vector, vector, order)

    def _spread(self, number: ir.Value) -> ir.Value:
        first = self._builder.insert_element(ir.Constant(self._type, None), number, _LANE(0))
        return self._shuffled(first, [0] * 2 * self.width)

    def _swapped(self, vector: ir.Value) -> ir.Value:
        return self._shuffled(vector, [lane ^ 1 for lane in self._lanes])

    def _place(self, array: ir.Value, index: ir.Value) -> ir.Value:
        stored = ir.VectorType(array.type.pointee.elements[0], 2 * self.width)
        return self._builder.bitcast(self._builder.gep(array, [index]), stored.as_pointer())

    def _load(self, place: ir.Value) -> ir.Value:
        vector = self._builder.load(place, align=4)
        return vector if vector.type == self._type else self._builder.fpext(vector, self._type)

    def _store(self, vector: ir.Value, place: ir.Value) -> None:
        if (stored := place.type.pointee) != self._type:
            vector = self._builder.fptrunc(vector, stored)
        self._builder.store(vector, place, align=4)


@intrinsic
def mix_pairs(
    _: object,
    arrays: types.UniTuple,
    starts: types.Array,
    length: types.Integer,
    block: types.UniTuple,
) -> tuple[Signature, object]:
    """Applies the four entries `block` to each array. Gives `_Vectors.sums` if there are two."""
    signature = types.UniTuple(types.float64, 4)(arrays, starts, types.uint64, block)

    def emit(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, given: Sequence[ir.Value]
    ) -> ir.Value:
        def opened(kind: types.Array, value: ir.Value) -> cgutils.Structure:
            return context.make_array(kind)(context, builder, value)

        data = [opened(arrays.dtype, one).data for one in cgutils.unpack_tuple(builder, given[0])]
        table, entries = opened(starts, given[1]), cgutils.unpack_tuple(builder, given[3])
        parts = [builder.extract_value(entry, k) for entry in entries for k in (0, 1)]
        wide, single = (_Vectors(builder, width, parts) for width in (VECTOR_BYTES // 16, 1))
        whole = builder.and_(given[2], _INDEX(-wide.width))
        with cgutils.for_range_slice(builder, _INDEX(0), table.nitems, _INDEX(2)) as (run, _):
            members = (builder.gep(table.data, [builder.add(run, _INDEX(k))]) for k in (0, 1))
            i, j = (builder.zext(builder.load(member), _INDEX) for member in members)
            for vectors, first, last in (wide, _INDEX(0), whole), (single, whole, given[2]):
                with cgutils.for_range_slice(builder, first, last, _INDEX(vectors.width)) as (k, _):
                    vectors.mix(data, builder.add(i, k), builder.add(j, k))
        sums = map(builder.fadd, wide.sums(), single.sums())
        return context.make_tuple(builder, signature.return_type, [*sums])

    return signature, emit
