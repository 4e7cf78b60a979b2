"""Elementary functions as LLVM vector code, good to about one unit in the last place.

The C library's versions take one number at a time, and would be most of a kernel's cost.
"""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir

# More than any one register holds, so that each instruction has others to overlap with.
WIDTH = 16
REALS = ir.VectorType(ir.DoubleType(), WIDTH)
WORDS = ir.VectorType(ir.IntType(64), WIDTH)

_SIGN_BIT = 1 << 63
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_SMALLEST_EXPONENT = -708.0
# Adding this leaves a number's nearest integer in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS
# log 2 in two parts, the first so short that its product with an exponent is exact.
_LOG2_HEAD = math.floor(math.log(2) * 2**32) / 2**32
_LOG2_TAIL = 1.9082149292705877e-10

Vector = Any


def reals(value: float) -> Vector:
    return ir.Constant(REALS, [value] * WIDTH)


def _words(value: int) -> Vector:
    return ir.Constant(WORDS, [value] * WIDTH)


class VectorMath:
    """Emits instructions through an LLVM builder."""

    def __init__(self, builder: Any) -> None:
        self.ir = builder

    def add(self, x: Vector, y: Vector) -> Vector:
        return self.ir.fadd(x, y, flags=["contract"])

    def multiply(self, x: Vector, y: Vector) -> Vector:
        return self.ir.fmul(x, y, flags=["contract"])

    def by_sign(self, x: Vector, if_minus: Vector, if_plus: Vector) -> Vector:
        """Choose by the sign bit, which tells -0 from +0."""
        minus = self.ir.icmp_signed("<", self.ir.bitcast(x, WORDS), _words(0))
        return self.ir.select(minus, if_minus, if_plus)

    def magnitude(self, x: Vector) -> Vector:
        bits = self.ir.and_(self.ir.bitcast(x, WORDS), _words(_SIGN_BIT - 1))
        return self.ir.bitcast(bits, REALS)

    def exp(self, x: Vector) -> Vector:
        """e^x for x below 709; zero where it would be subnormal."""
        rounded = self.add(self.multiply(x, reals(1 / math.log(2))), reals(_ROUNDER))
        power = self.ir.fsub(rounded, reals(_ROUNDER))
        rest = self.add(x, self.multiply(power, reals(-_LOG2_HEAD)))
        rest = self.add(rest, self.multiply(power, reals(-_LOG2_TAIL)))
        series = self._polynomial(rest, [1 / math.factorial(k) for k in range(13)])
        exponent = self.ir.add(self.ir.bitcast(rounded, WORDS), _words(_EXPONENT_BIAS))
        scale = self.ir.bitcast(self.ir.shl(exponent, _words(_MANTISSA_BITS)), REALS)
        vanishes = self.ir.fcmp_ordered("<", x, reals(_SMALLEST_EXPONENT))
        return self.ir.select(vanishes, reals(0.0), self.multiply(series, scale))

    def one_less_exp(self, x: Vector) -> Vector:
        """1 - e^-x for x from 0 on. Near zero the subtraction would lose its digits."""
        minus = self.ir.fneg(x)
        series = self._polynomial(minus, [1 / math.factorial(k + 1) for k in range(15)])
        small = self.ir.fcmp_ordered("<", x, reals(0.5))
        subtracted = self.ir.fsub(reals(1.0), self.exp(minus))
        return self.ir.select(small, self.multiply(x, series), subtracted)

    def log1p(self, x: Vector, terms: int = 16) -> Vector:
        """log(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x)). Nearer zero, fewer terms do."""
        z = self.ir.fdiv(x, self.add(x, reals(2.0)))
        series = self._polynomial(self.multiply(z, z), [2 / (2 * k + 1) for k in range(terms)])
        return self.multiply(z, series)

    def log(self, x: Vector) -> Vector:
        """log x to an absolute error of 1e-16; about -709 for zero and subnormals."""
        # The shift puts the mantissa between the square roots of a half and of two.
        lowest = self.ir.bitcast(reals(math.sqrt(0.5)), WORDS)
        shift = self.ir.sub(self.ir.bitcast(reals(1.0), WORDS), lowest)
        bits = self.ir.add(self.ir.bitcast(x, WORDS), shift)
        mantissa = self.ir.add(self.ir.and_(bits, _words((1 << _MANTISSA_BITS) - 1)), lowest)
        exponent = self.ir.lshr(bits, _words(_MANTISSA_BITS))
        rounded = self.ir.add(exponent, self.ir.bitcast(reals(_ROUNDER), WORDS))
        power = self.ir.fsub(self.ir.bitcast(rounded, REALS), reals(_ROUNDER + _EXPONENT_BIAS))
        excess = self.ir.fsub(self.ir.bitcast(mantissa, REALS), reals(1.0))
        result = self.add(self.multiply(power, reals(math.log(2))), self.log1p(excess, 10))
        return self.ir.select(self.ir.fcmp_ordered("ord", x, x), result, x)

    def log_add(self, x: Vector, y: Vector) -> Vector:
        """log(e^x + e^y)."""
        x_larger = self.ir.fcmp_ordered(">", x, y)
        larger, smaller = self.ir.select(x_larger, x, y), self.ir.select(x_larger, y, x)
        total = self.add(larger, self.log1p(self.exp(self.ir.fsub(smaller, larger))))
        return self.ir.select(self.ir.fcmp_ordered("==", smaller, reals(-math.inf)), larger, total)

    def _polynomial(self, x: Vector, coefficients: Sequence[float]) -> Vector:
        # Estrin's scheme: its products do not wait on one another, as Horner's do.
        terms = [reals(c) for c in coefficients]
        while len(terms) > 1:
            paired = [
                self.add(low, self.multiply(high, x))
                for low, high in zip(terms[::2], terms[1::2], strict=False)
            ]
            terms = paired + terms[2 * len(paired) :]
            x = self.multiply(x, x)
        return terms[0]
