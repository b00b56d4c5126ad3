"""Steps of kernels that print. Each writes into `out` from `at`, and returns where it stopped."""

import numpy as np

from tallygram.runtime.jit.kernel import inline, kernel

LONGEST_NUMBER = 24  # Bytes.

_ONE = 60  # Where 10 ** 0 stands in the table.
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(-_ONE, _ONE + 1)])
_TEN = np.uint64(10)
_ZERO, _POINT, _MINUS, _PLUS, _E = b"0.-+e"
_INFINITY, _NAN = np.frombuffer(b"inf", np.uint8), np.frombuffer(b"NaN", np.uint8)


@inline
def write_byte(out: np.ndarray, at: int, byte: int) -> int:
    out[np.uint64(at)] = byte
    return at + 1


@inline
def write_bytes(out: np.ndarray, at: int, data: np.ndarray, start: int, stop: int) -> int:
    for place in range(start, stop):
        at = write_byte(out, at, data[np.uint64(place)])
    return at


@inline
def _write_digits(out: np.ndarray, at: int, number: np.uint64, count: int) -> int:
    """The last `count` digits of a number."""
    for place in range(count - 1, -1, -1):
        out[np.uint64(at + place)] = np.uint64(_ZERO) + number % _TEN
        number //= _TEN
    return at + count


@inline
def write_whole(out: np.ndarray, at: int, number: int) -> int:
    """A number that is not negative, in decimal."""
    count = 1
    while number >= _POWERS[_ONE + count]:
        count += 1
    return _write_digits(out, at, np.uint64(number), count)


@inline
def _exponent(value: float) -> int:
    """`floor(log10(value))` of a positive float32."""
    exponent = 0
    while value >= _POWERS[_ONE + exponent + 1]:
        exponent += 1
    while value < _POWERS[_ONE + exponent]:
        exponent -= 1
    return exponent


@kernel
def _write_decimal(
    out: np.ndarray, at: int, digits: np.uint64, count: int, exponent: int, like_c: bool
) -> int:
    """`count` digits, of which the first is worth `10 ** exponent`, without zeros at the end.

    C's `%g` turns to the form 1e-05 sooner than KenLM turns to its 1e-7.
    """
    if digits >= _POWERS[_ONE + count]:  # Rounding carried into another digit.
        count, exponent = count + 1, exponent + 1
    while count > 1 and digits % _TEN == 0:
        digits, count = digits // _TEN, count - 1
    scientific = not (-4 <= exponent < 6 if like_c else -6 <= exponent < 21)
    whole = 1 if scientific else exponent + 1  # Digits before the point.
    if whole <= 0:
        at = write_byte(out, write_byte(out, at, _ZERO), _POINT)
        at = _write_digits(out, at, digits, count - whole)
    elif whole >= count:
        at = _write_digits(out, _write_digits(out, at, digits, count), np.uint64(0), whole - count)
    else:
        _write_digits(out, at + 1, digits, count)
        write_byte(out, write_bytes(out, at, out, at + 1, at + 1 + whole), _POINT)
        at += count + 1
    if scientific:
        at = write_byte(out, at, _E)
        if exponent < 0 or like_c:
            at = write_byte(out, at, _MINUS if exponent < 0 else _PLUS)
        at = _write_digits(out, at, np.uint64(abs(exponent)), 1 + (like_c or abs(exponent) > 9))
    return at


@kernel
def write_shortest(out: np.ndarray, at: int, value: np.float32) -> int:
    """The fewest digits that read back as this float32, as KenLM prints it."""
    if np.isnan(value):
        return write_bytes(out, at, _NAN, 0, len(_NAN))
    if np.signbit(value):
        at = write_byte(out, at, _MINUS)
    size = np.float64(abs(value))
    if size == 0:
        return write_byte(out, at, _ZERO)
    if np.isinf(size):
        return write_bytes(out, at, _INFINITY, 0, len(_INFINITY))
    # A float32 has six sure digits, so any shorter form is the six with zeros at their end.
    exponent, count = _exponent(size), np.int64(6)
    while True:
        scale = _POWERS[_ONE + count - 1 - exponent]
        digits = np.rint(size * scale)
        if np.float32(digits / scale) == size or count == 9:
            return _write_decimal(out, at, np.uint64(digits), count, exponent, np.bool_(False))
        count += 1


@kernel
def write_probability(out: np.ndarray, at: int, value: float) -> int:
    """Six significant digits of a float32, as C++ prints it by default."""
    size = np.float64(np.float32(value))
    if not 0 < size < np.inf:
        return write_byte(out, at, _ZERO)
    exponent = _exponent(size)
    digits = np.uint64(np.rint(size * _POWERS[_ONE + 5 - exponent]))
    return _write_decimal(out, at, digits, np.int64(6), exponent, np.bool_(True))
