"""Sympy expressions as whitelisted nodes, rebuilt without parsing or evaluation."""

import sys
from typing import Any

import sympy
from sympy.functions.elementary.piecewise import ExprCondPair

from tfq_ginv import limits

_CONSTANTS = {
    name: getattr(sympy.S, name)
    for name in (
        *("Pi", "Exp1", "ImaginaryUnit", "EulerGamma", "GoldenRatio", "Catalan"),
        *("Infinity", "NegativeInfinity", "true", "false"),
    )
}
_CONSTANT_NAMES = {type(constant): name for name, constant in _CONSTANTS.items()}

_OPERATOR_NAMES = """
    Add Mul Pow Mod Min Max Piecewise Heaviside DiracDelta KroneckerDelta
    Abs sign re im arg conjugate floor ceiling frac exp log LambertW
    sin cos tan cot sec csc sinc asin acos atan acot asec acsc atan2
    sinh cosh tanh coth sech csch asinh acosh atanh acoth asech acsch
    erf erfc erfi erfinv erfcinv gamma loggamma polygamma lowergamma uppergamma beta
    factorial binomial zeta polylog Ei expint li Si Ci Shi Chi fresnels fresnelc
    besselj bessely besseli besselk jn yn airyai airybi airyaiprime airybiprime
    elliptic_k elliptic_e elliptic_f
    chebyshevt chebyshevu legendre assoc_legendre hermite laguerre assoc_laguerre gegenbauer jacobi
    Equality Unequality LessThan StrictLessThan GreaterThan StrictGreaterThan And Or Not Xor ITE
"""
_OPERATORS = {name: getattr(sympy, name) for name in _OPERATOR_NAMES.split()}
_OPERATORS["ExprCondPair"] = ExprCondPair
_OPERATORS |= {"Indexed": sympy.Indexed, "IndexedBase": sympy.IndexedBase}  # Bits of a measurement
# Sympy works these out exactly for a rational argument, in a time that grows with it.
_EXPANDING = """
    factorial binomial gamma loggamma polygamma lowergamma uppergamma beta zeta polylog expint
    jn yn chebyshevt chebyshevu legendre assoc_legendre hermite laguerre assoc_laguerre gegenbauer
    jacobi
""".split()  # noqa: SIM905


def split(expression: sympy.Basic) -> tuple[str, list, tuple]:
    """The node's name, its JSON-ready literals and its sub-expressions."""
    kind = type(expression)
    if _OPERATORS.get(kind.__name__) is kind:
        return kind.__name__, [], expression.args
    if kind in (sympy.Symbol, sympy.Dummy):
        assumptions = dict(sorted(expression.assumptions0.items()))
        index = [expression.dummy_index] if kind is sympy.Dummy else []
        return kind.__name__, [expression.name, assumptions, *index], ()
    if kind is sympy.Float:
        sign, mantissa, exponent, _ = expression._mpf_
        return "Float", [(-1) ** sign * int(mantissa), int(exponent), expression._prec], ()
    if isinstance(expression, sympy.Rational):
        return "Rational", [int(expression.p), int(expression.q)], ()
    if kind in _CONSTANT_NAMES:
        return _CONSTANT_NAMES[kind], [], ()
    raise TypeError(
        f"Cannot store {expression}: sympy's {kind.__name__} is not among the supported functions. "
        "Write it with elementary or common special functions."
    )


def join(name: str, literals: list, arguments: list) -> sympy.Basic:
    """The inverse of `split`."""
    # Sympy would parse, and so run, an argument that is text.
    if not all(isinstance(argument, sympy.Basic) for argument in arguments):
        raise ValueError(f"the arguments of {name} must be expressions")
    node: list[Any] = [name, *literals]
    match node:
        case ["Symbol", str(symbol), dict(assumptions)]:
            return sympy.Symbol(symbol, **assumptions)
        case ["Dummy", str(symbol), dict(assumptions), int(index)]:
            return sympy.Dummy(symbol, dummy_index=index, **assumptions)
        case ["Float", int(), int(exponent), _] if abs(exponent) > limits.STORED_ORDER:
            raise ValueError(f"the binary exponent {exponent} of a number is out of range")
        case ["Float", int(mantissa), int(exponent), int(bits)] if (
            0 < bits <= limits.STORED_PRECISION_BITS
        ):
            digits = (int(mantissa < 0), f"{abs(mantissa):x}", exponent, mantissa.bit_length())
            return sympy.Float(digits, precision=bits)
        case ["Rational", int(numerator), int(denominator)] if denominator > 0:
            return sympy.Rational(numerator, denominator)
        case ["ExprCondPair"]:
            return ExprCondPair(*arguments)
        case ["Indexed" | "IndexedBase"]:
            return _OPERATORS[name](*arguments)
        case [_] if name in _OPERATORS:
            _check_cost(name, arguments)
            return _OPERATORS[name](*arguments, evaluate=False)
        case [_] if name in _CONSTANTS:
            return _CONSTANTS[name]
    raise ValueError(f"{node!r:.80} is not a supported kind of expression")


def _check_cost(name: str, arguments: list[sympy.Basic]) -> None:
    """Refuses 10**10**10 and its like, which sympy would work out digit by digit."""
    if name in ("Add", "Mul"):
        return
    orders = arguments[1:] if name == "Pow" else arguments if name in _EXPANDING else []
    for argument in arguments:
        if not isinstance(argument, sympy.Expr) or not argument.is_number or argument.is_infinite:
            continue
        is_order = argument in orders and not argument.is_Float
        if abs(argument.evalf()) > (limits.STORED_ORDER if is_order else sys.float_info.max):
            raise ValueError(f"an argument of {name} is out of range")
