"""Angles as functions of weights and features.

A sample's *values* are a row: the number 1, the weights, the features, and each distinct nonlinear
sub-expression. An angle is then a *form*, a sum of products of two values, which kernels evaluate.
"""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np
import scipy.special
import sympy

from tfq_ginv.paulis import bits

Form = Mapping[tuple[int, int], float]

ONE: Form = {(0, 0): 1.0}

_NO_DERIVATIVE = (sympy.Derivative, sympy.DiracDelta, sympy.Subs)


def combine(*parts: tuple[float, Form]) -> Form:
    """The weighted sum of forms."""
    total: dict[tuple[int, int], float] = {}
    for weight, form in parts:
        for columns, scale in form.items():
            total[columns] = total.get(columns, 0.0) + weight * scale
    return {columns: scale for columns, scale in total.items() if scale}


def is_constant(form: Form) -> bool:
    return all(columns == (0, 0) for columns in form)


@functools.lru_cache(maxsize=4096)
def _real(number: complex | sympy.Expr) -> float:
    value = complex(number)
    if value.imag or not np.isfinite(value.real):
        raise ValueError(f"An angle must be real and finite, but one holds the number {number}.")
    return value.real


def _vectorised(
    arguments: Sequence[sympy.Symbol], expression: sympy.Expr
) -> Callable[..., np.ndarray]:
    return sympy.lambdify(arguments, expression, [_NUMERIC, "scipy", "numpy"])


def _slope(expression: sympy.Expr, argument: sympy.Symbol) -> sympy.Expr:
    """The derivative, or NaN for a step or an unknown one. A remainder's jumps are passed over.

    Sympy's own derivatives of a power and of sinc divide by the argument, so they fail at 0.
    """
    expression = expression.replace(sympy.Mod, lambda a, b: a - b * _Wraps(a / b))
    expression = expression.replace(sympy.sinc, lambda a: _Bessel(0, a))
    expression = expression.replace(
        lambda part: part.is_Pow and not part.exp.is_number, lambda part: _Power(*part.args)
    )
    slope = expression.diff(argument)
    return sympy.nan if slope.has(*_NO_DERIVATIVE) else slope


class _Wraps(sympy.Function):
    """The floor, as a constant."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.Zero


class _Power(sympy.Function):
    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        base, exponent = self.args
        if argindex == 1:
            return exponent * _Power(base, exponent - 1)
        return sympy.Function("xlogy", real=True)(self, base)


class _Bessel(sympy.Function):
    """The spherical Bessel function j_n(x). sinc is j_0."""

    is_real = True

    def fdiff(self, argindex: int = 2) -> sympy.Expr:
        n, x = self.args
        return (n * _Bessel(n - 1, x) - (n + 1) * _Bessel(n + 1, x)) / (2 * n + 1)


_NUMERIC = {
    "_Wraps": np.floor,
    "_Power": np.power,
    "_Bessel": lambda n, x: np.sign(x) ** n * scipy.special.spherical_jn(n, abs(x)),
    "xlogy": scipy.special.xlogy,
}


class _Family:
    """Nonlinear expressions of one shape, such as acos(x_j) for every j, evaluated together."""

    def __init__(self, example: sympy.Expr) -> None:
        arguments: list[sympy.Symbol] = []

        def blanked(part: sympy.Basic) -> sympy.Basic:
            if part.is_Symbol or part.is_Float:
                arguments.append(sympy.Symbol(f"a{len(arguments)}", real=True))
                return arguments[-1]
            return part.func(*map(blanked, part.args)) if part.args else part

        template = blanked(example)
        try:
            self.function = _vectorised(arguments, template)
            with np.errstate(all="ignore"):
                self.function(*np.full((len(arguments), 2, 2), 0.5))
        except Exception as error:
            raise ValueError(f"The angle {example} cannot be evaluated numerically.") from error
        self.slopes = [_vectorised(arguments, _slope(template, one)) for one in arguments]
        self._template, self._arguments = template, arguments
        self.partial = functools.cache(self._partial)
        self.members: list[sympy.Expr] = []
        self.columns: list[int] = []
        self._leaves: list[list[tuple[int, float]]] = []

    def add(self, member: sympy.Expr, column: int, leaves: list[tuple[int, float]]) -> None:
        self.members.append(member)
        self.columns.append(column)
        self._leaves.append(leaves)

    @functools.cached_property
    def sources(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each argument, the column and the factor that give it in each member."""
        leaves = np.array(self._leaves).transpose(1, 2, 0)
        return [(columns.astype(int), factors) for columns, factors in leaves]

    def arguments(self, values: np.ndarray) -> list[np.ndarray]:
        return [values[:, columns] * factors for columns, factors in self.sources]

    def _partial(self, places: tuple[int, ...]) -> Callable[..., np.ndarray]:
        """The mixed derivative in the arguments at `places`."""
        symbols = (self._arguments[place] for place in places)
        return _vectorised(self._arguments, functools.reduce(_slope, symbols, self._template))

    def derivative(self, jet: np.ndarray, part: int, *places: int) -> np.ndarray:
        """One part of the jet of the members, or of their derivative in the arguments `places`."""
        point, total = self.arguments(jet[0]), np.zeros((jet.shape[1], len(self.columns)))
        directions = [enumerate(self.arguments(jet[bit])) for bit in bits(part)]
        for chosen in itertools.product(*directions):
            factor = math.prod((change for _, change in chosen), start=np.ones(total.shape))
            if factor.any():
                partial = self.partial(tuple(sorted([*places, *(place for place, _ in chosen)])))
                with np.errstate(all="ignore"):
                    # What does not move needs no derivative.
                    total += np.where(factor != 0, factor * np.real(partial(*point)), 0)
        return total


class Expressions:
    """Turns sympy expressions of the symbols called `names` into forms."""

    def __init__(self, names: Sequence[str]) -> None:
        self._symbols = {name: column for column, name in enumerate(names, 1)}
        self._nonlinear: dict[sympy.Expr, int] = {}
        self._families: dict[Hashable, _Family] = {}
        self._forms: dict[sympy.Expr, Form] = {}
        self.assumed: set[sympy.Symbol] = set()  # The symbols met that have assumptions.

    def form(self, expression: float | sympy.Expr) -> Form:
        if not isinstance(expression, sympy.Basic):
            return {(0, 0): _real(expression)}
        if expression not in self._forms:
            self._forms[expression] = self._parse(expression)
        return self._forms[expression]

    def _parse(self, expression: sympy.Expr) -> Form:
        if expression.is_Add:
            return combine(*((1.0, self.form(term)) for term in expression.args))
        scale, factors = 1.0, []
        for factor in sympy.Mul.make_args(expression):
            if factor.is_number:
                scale *= _real(factor)
            else:
                factors.append(factor)
        if len(factors) == 1 and factors[0].is_Add:
            return combine((scale, self.form(factors[0])))
        if len(factors) > 2:
            factors = [factors[0], sympy.Mul(*factors[1:])]
        left, right = sorted([*map(self._column, factors), 0, 0][:2])
        return {(left, right): scale}

    def _column(self, factor: sympy.Expr) -> int:
        if factor.is_Symbol:
            if factor.name not in self._symbols:
                raise ValueError(f"Unknown symbol {factor.name!r}: it is no weight or feature.")
            if factor != sympy.Symbol(factor.name):
                self.assumed.add(factor)
            return self._symbols[factor.name]
        if factor not in self._nonlinear:
            leaves: list[sympy.Basic] = []
            shape = _shape(factor, leaves)
            sources = [(self._column(v), 1.0) if v.is_Symbol else (0, _real(v)) for v in leaves]
            if shape not in self._families:
                self._families[shape] = _Family(factor)
            family, column = self._families[shape], self.width
            family.add(factor, column, sources)
            self._nonlinear[factor] = column
        return self._nonlinear[factor]

    @property
    def width(self) -> int:
        return 1 + len(self._symbols) + len(self._nonlinear)

    def columns_of(self, names: Sequence[str]) -> frozenset[int]:
        """The columns that depend on any of these symbols."""
        wanted = set(names)
        nonlinear = (
            column
            for expression, column in self._nonlinear.items()
            if wanted.intersection(map(str, expression.free_symbols))
        )
        return frozenset([*(self._symbols[name] for name in names), *nonlinear])

    def fill(self, values: np.ndarray) -> None:
        """Computes the nonlinear columns of `values` from the others, in place."""
        for family in self._families.values():
            with np.errstate(all="ignore"):
                result = family.function(*family.arguments(values))
            if (bad := ~np.isfinite(result) | (np.imag(result) != 0)).any():
                sample, member = np.argwhere(bad)[0]
                expression = family.members[member]
                where = ", ".join(
                    f"{name} = {values[sample, self._symbols[name]]:g}"
                    for name in sorted(symbol.name for symbol in expression.free_symbols)
                )
                raise ValueError(f"The angle {expression} is not a finite real number at {where}.")
            values[:, family.columns] = np.real(result)

    def pull_back(self, values: np.ndarray, gradients: np.ndarray) -> None:
        """Adds the nonlinear columns' `gradients` to those of the symbols, in place."""
        for family in self._families.values():
            arguments, upstream = family.arguments(values), gradients[:, family.columns]
            for slope, (columns, _) in zip(family.slopes, family.sources, strict=True):
                with np.errstate(all="ignore"):
                    np.add.at(gradients.T, columns, (upstream * np.real(slope(*arguments))).T)

    def fill_jet(self, jet: np.ndarray, live: np.ndarray) -> None:
        """`fill` for the later parts of values [parts, batch, columns]; see `engine/jets`.

        The symbols are linear in the directions. `live` is bool [parts, columns], and says which
        of them move in which direction. It gains the nonlinear columns that do.
        """
        for family, part in itertools.product(self._families.values(), range(1, len(jet))):
            sources = [columns for columns, _ in family.sources]
            moves = [live[bit][sources,].any(axis=0) for bit in bits(part)]
            live[part, family.columns] = np.all(moves, axis=0)
            jet[part][:, family.columns] = family.derivative(jet, part)

    def pull_back_jet(self, jet: np.ndarray, gradients: np.ndarray) -> None:
        """Adds the later parts' `gradients` to those of the symbols in the first, in place."""
        for family, part in itertools.product(self._families.values(), range(1, len(jet))):
            upstream = gradients[part][:, family.columns]
            for place, (columns, _) in enumerate(family.sources):
                if columns.any() and upstream.any():
                    with np.errstate(all="ignore"):
                        slopes = upstream * family.derivative(jet, part, place)
                        np.add.at(gradients[0].T, columns, slopes.T)

    def hazard(self, names: Sequence[str]) -> str | None:
        """Why a gradient for these symbols may not be finite; None if it always is."""
        wanted = set(names)
        found = [
            f"{expression} has no derivative in {', '.join(sorted(used))}"
            for expression in self._nonlinear
            if (used := wanted.intersection(map(str, expression.free_symbols)))
        ]
        listed = ", or ".join(found[:3]) + (", or the like" if len(found) > 3 else "")
        return f"There is no finite gradient: at these values, {listed}." if found else None


def _shape(expression: sympy.Basic, leaves: list[sympy.Basic]) -> Hashable:
    """`expression` without its symbols and floats, which are appended to `leaves`."""
    if expression.is_Symbol or expression.is_Float:
        leaves.append(expression)
        return None
    if not expression.args:
        return expression
    return expression.func, *(_shape(part, leaves) for part in expression.args)
