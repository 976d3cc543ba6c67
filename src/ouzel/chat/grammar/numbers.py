"""The Lark expression for a JSON number within bounds. Its digits are limited, so it must end."""

import json
import math
import sys
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from ouzel.chat.calls.shapes import Schema
from ouzel.chat.grammar.compiler import Grammar, builtin_json
from ouzel.chat.grammar.effort import COMPILATION_STEPS, Effort, SchemaError, UnsatisfiableError
from ouzel.errors import quote

_DIGITS = 24  # on each side of the point: room for any double, as languages print them
_SCALE = 10**_DIGITS
_DECIMAL_PLACES = [Fraction(1, 10**count) for count in range(1, _DIGITS + 1)]
_USUAL_INTEGER = 2**63 - 1  # where the schema gives no bound
_LARGEST_INTEGER = 10**40 - 1  # where it gives a larger one
_LARGEST_MULTIPLE = 2**63 - 2048  # that llguidance can take as a bound
_SMALLEST_FLOAT = Fraction("5e-324")
_LARGEST_FLOAT = Fraction(str(sys.float_info.max))


class Numbers(NamedTuple):
    """From `low` to `high`, both included. With a `step`, only its multiples."""

    low: Fraction
    high: Fraction
    step: Fraction | None

    def expression(self, effort: Effort) -> str:
        low, high, step = self
        if step is None:
            return f"/{_signed(low, high, is_whole=False)}/"
        if step == 1:
            return f"/{_signed(low, high, is_whole=True)}/"
        if step in _DECIMAL_PLACES:
            places = rf"/-?[0-9]+(\.[0-9]{{1,{-_exponent(step)}}})?/"
            return f"/{_signed(low, high, is_whole=False)}/ & {places}"
        if low == high:
            return json.dumps(json.dumps(_as_number(low)))
        # Only llguidance's own compiler has an automaton for remainders. It counts in 32 bits.
        if 10**8 % step.denominator:
            raise SchemaError("its multipleOf has over 8 decimal places")
        kind = "integer" if step.denominator == 1 else "number"
        bounds = {"minimum": _inward(low, 1), "maximum": _inward(high, -1)}
        expression = builtin_json({"type": kind, "multipleOf": _as_number(step), **bounds})
        effort.add_steps(COMPILATION_STEPS)
        Grammar(f"start: {expression}", effort).check()
        return expression


def find_numbers(parts: Sequence[Schema], is_integer: bool) -> Numbers:
    """The numbers that follow all of these schemas, and can be written."""
    steps = [_exact(part["multipleOf"]) for part in parts if "multipleOf" in part]
    steps += [Fraction(1)] * is_integer
    step = None
    if steps:
        numerators, denominators = zip(*(each.as_integer_ratio() for each in steps), strict=True)
        step = Fraction(math.lcm(*numerators), math.gcd(*denominators))
    lows = [_first(bound, is_open, step) for bound, is_open in _bounds(parts, "minimum")]
    highs = [-_first(-bound, is_open, step) for bound, is_open in _bounds(parts, "maximum")]
    if lows and highs and max(lows) > min(highs):
        raise UnsatisfiableError("no number of its kind lies between its bounds")
    if step is None:
        usual = largest = _LARGEST_FLOAT
    elif step == 1:
        largest = Fraction(_LARGEST_INTEGER)
        usual = max([Fraction(_USUAL_INTEGER), *(10 * b for b in lows), *(-10 * b for b in highs)])
    else:
        usual = largest = _LARGEST_MULTIPLE // step * step
    low, high = max([-largest, *(lows or [-usual])]), min([largest, *(highs or [usual])])
    if low > high:
        raise SchemaError(f"its bounds allow no number within ±{float(largest):.2g}")
    return Numbers(low, high, step)


def allows_number(parts: Sequence[Schema], number: float) -> bool:
    """Whether a number that an enum lists is within the bounds and multiples of these schemas."""
    lows, highs = _bounds(parts, "minimum"), _bounds(parts, "maximum")
    steps = (_exact(part["multipleOf"]) for part in parts if "multipleOf" in part)
    return (
        all(number > bound if is_open else number >= bound for bound, is_open in lows)
        and all(number < bound if is_open else number <= bound for bound, is_open in highs)
        and not any(_exact(number) % step for step in steps)
    )


def _bounds(parts: Sequence[Schema], keyword: str) -> Iterator[tuple[float, bool]]:
    """Each bound on one side, and whether it is exclusive. In draft 4, a flag says that."""
    exclusive = f"exclusive{keyword.title()}"
    for part in parts:
        for name in part.keys() & {keyword, exclusive}:
            if type(bound := part[name]) in (int, float):
                yield bound, name == exclusive or part.get(exclusive) is True
            elif name == keyword or not isinstance(bound, bool):
                raise SchemaError(f"{name} cannot be {quote(bound)}")


def _first(bound: float, is_open: bool, step: Fraction | None) -> Fraction:
    """The lowest number that a lower bound allows, even after its reader rounds it to a float."""
    if step:
        count = _exact(bound) / step
        return step * (math.floor(count) + 1 if is_open else math.ceil(count))
    if bound < -sys.float_info.max or bound >= sys.float_info.max:
        return _LARGEST_FLOAT + 1 if bound > 0 else -_LARGEST_FLOAT
    first = _inward(Fraction(bound), 1)
    first = math.nextafter(first, math.inf) if is_open and first == bound else first
    return _exact(first) if abs(first) < _SCALE else Fraction(str(first))  # no integer is so long


def _exact(number: float) -> Fraction:
    """A number as a fraction: 0.1 is a tenth, but a large float is taken bit for bit."""
    return Fraction(str(number) if abs(number) < 2**53 else number)


def _inward(bound: Fraction, direction: int) -> float:
    """The nearest float that is not outside a bound."""
    near = float(bound)
    is_outside = abs(bound) > 2**53 and (Fraction(near) - bound) * direction < 0
    return math.nextafter(near, direction * math.inf) if is_outside else near


def _as_number(number: Fraction) -> float:
    return int(number) if number.denominator == 1 else float(number)


# From here on, each function gives a regular expression for what lies from `low` to `high`.


def _signed(low: Fraction, high: Fraction, is_whole: bool) -> str:
    def unsigned(low: Fraction, high: Fraction) -> str:
        low = max(low, Fraction(0))
        return _integers(int(low), int(high)) if is_whole else _reals(low, high)

    if low == -high:
        return f"-?{unsigned(low, high)}"
    choices = [unsigned(low, high)] if high >= 0 else []
    return _either([*choices, f"-{unsigned(-high, -low)}"] if low < 0 else choices)


def _reals(low: Fraction, high: Fraction) -> str:
    choices = [_decimals(low, min(high, _SCALE - Fraction(1, _SCALE)))]
    if low <= _SMALLEST_FLOAT and high == _LARGEST_FLOAT:  # then 12e3 and 0.5e3 are safe too
        choices = [f"{choices[0]}([eE][+-]?[0-9]{{1,2}})?"]
    if high:  # one digit before the point, where only the first and last exponents limit the rest
        low = max(low, _SMALLEST_FLOAT)
        first, last = _exponent(low), _exponent(high)
        for start, end in dict.fromkeys([(first, first), (first + 1, last - 1), (last, last)]):
            if start <= end:
                unit = Fraction(10) ** start
                digits = _decimals(
                    max(low / unit, Fraction(1)), min(high / unit, 10 - Fraction(1, _SCALE))
                )
                choices.append(digits and f"{digits}[eE]{_exponents(start, end)}")
    return _either(choices)


def _exponent(number: Fraction) -> int:
    exponent = len(str(number.numerator)) - len(str(number.denominator))
    return exponent - int(number < Fraction(10) ** exponent)


def _exponents(low: int, high: int) -> str:
    choices = [rf"\+?0?{_integers(max(low, 0), high)}"] if high >= 0 else []
    return _either([*choices, f"-0?{_integers(max(-high, 1), -low)}"] if low < 0 else choices)


def _decimals(low: Fraction, high: Fraction) -> str:
    """Numbers without an exponent, or "" if none lies in the range."""
    first, last, choices = math.ceil(low * _SCALE), math.floor(high * _SCALE), []
    while first <= last:
        whole, start = divmod(first, _SCALE)
        count = 0 if start else (last + 1 - first) // _SCALE  # of those that take any fraction
        end = _SCALE - 1 if count else min(last - whole * _SCALE, _SCALE - 1)
        fraction = _digits(f"{start:0{_DIGITS}}", f"{end:0{_DIGITS}}", 1)
        final = whole + max(count, 1) - 1
        choices.append(rf"{_integers(whole, final)}(\.{fraction}){'' if start else '?'}")
        first = (final + 1) * _SCALE
    return _either(choices)


def _integers(low: int, high: int) -> str:
    first, last = str(low), str(high)
    if len(first) == len(last):
        return _digits(first, last, len(first))
    choices = [_digits(first, "9" * len(first), len(first))]
    if len(first) + 1 < len(last):
        choices.append(f"[1-9][0-9]{{{len(first)},{len(last) - 2}}}")
    return _either([*choices, _digits("1".ljust(len(last), "0"), last, len(last))])


def _digits(low: str, high: str, least: int) -> str:
    """Digit strings between two of one length. After `least` digits, zeros may be left off."""
    is_from_zero = not low.strip("0")
    if is_from_zero and set(high) in ({"0"}, {"9"}):
        return f"[0-{high[0]}]{{{max(least, 0)},{len(high)}}}"
    if not low:
        return ""
    zeros, nines, choices = "0" * len(low[1:]), "9" * len(low[1:]), []
    digit, last = int(low[0]), int(high[0])
    while digit <= last:
        start = low[1:] if digit == int(low[0]) else zeros
        end = high[1:] if digit == last else nines
        final = max(digit, last - (high[1:] != nines)) if start == zeros else digit
        head = f"[{digit}-{final}]" if digit < final else str(digit)
        choices.append(head + _digits(start, end, least - 1))
        digit = final + 1
    return f"({'|'.join(choices)})?" if is_from_zero and least <= 0 else _either(choices)


def _either(choices: list[str]) -> str:
    choices = list(filter(None, choices))
    return f"({'|'.join(choices)})" if len(choices) > 1 else "".join(choices)
