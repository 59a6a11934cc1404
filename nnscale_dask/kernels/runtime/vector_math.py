"""Powers and logarithms of float64 vectors, right to a relative 1e-10."""

import numpy as np

from .jit import inline
from .simd import Lanes, convert, fma, larger, reinterpret, smaller

_C0, _C1, _C2, _C3, _C4, _C5, _C6, _C7 = (
    np.polynomial.Chebyshev.interpolate(np.exp2, 7, domain=(-0.5, 0.5))
    .convert(kind=np.polynomial.Polynomial)
    .coef
)
_ROUNDER = 1.5 * 2.0**52  # Adding this leaves the nearest integer in the low bits.
_ROOT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))
_TWO_OVER_LN2 = 2 / np.log(2)
_LARGEST_EXPONENT = 1000.0


@inline
def exp2(exponent: Lanes) -> Lanes:
    """2 ** exponent for exponents up to 1000; anything below -1000, or NaN, counts as -1000."""
    exponent = larger(exponent, -_LARGEST_EXPONENT)
    whole = exponent + _ROUNDER
    rest = exponent - (whole - _ROUNDER)
    value = fma(fma(fma(fma(rest, _C7, _C6), rest, _C5), rest, _C4), rest, _C3)
    value = fma(fma(fma(value, rest, _C2), rest, _C1), rest, _C0)
    scaled = reinterpret(value, np.int64) + (reinterpret(whole, np.int64) << 52)
    return reinterpret(scaled, np.float64)


@inline
def log2(value: Lanes) -> Lanes:
    """Finite everywhere: zero gives -1023 and infinity 1024."""
    pattern = reinterpret(value, np.int64)
    exponent = (pattern - _ROOT_HALF_BITS) >> 52
    mantissa = reinterpret(pattern - (exponent << 52), np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = fma(fma(fma(square, 1 / 13, 1 / 11), square, 1 / 9), square, 1 / 7)
    series = fma(fma(fma(series, square, 1 / 5), square, 1 / 3), square, 1.0)
    return fma(series, ratio * _TWO_OVER_LN2, convert(exponent, np.float64))


@inline
def raise_to(base: Lanes, power: float) -> Lanes:
    """base ** power, clipped to 2 ** +-1000."""
    return exp2(smaller(log2(base) * power, _LARGEST_EXPONENT))
