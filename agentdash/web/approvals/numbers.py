"""Read a number as people type it. Where it could mean two things, ask rather than guess."""

import re
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

MOST_CHARS = 4300

_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_PLAIN = re.compile(r"[+-]?(\d+([.,]\d+)?|[.,]\d+|\d+(\.\d+)?[eE][+-]?\d{1,3})", re.ASCII)
_GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<gap>[., '_])\d{3}((?P=gap)\d{3})*)"
    r"((?!(?P=gap))[.,](?P<fraction>\d+))?",
    re.ASCII,
)
# What spreadsheets and phones put in place of a space, an apostrophe and a minus.
_TYPOGRAPHY = str.maketrans("\u00a0\u202f\u2009\u2019\u2212", "   '-")


def read_decimal(typed: str) -> Decimal:
    text = typed.translate(_TYPOGRAPHY).strip()
    if len(text) > MOST_CHARS:
        raise ValidationError(_("This number has too many digits."))
    ensure_unambiguous(text)
    if _PLAIN.fullmatch(text):
        return Decimal(text.replace(",", "."))
    if grouped := _GROUPED.fullmatch(text):
        whole = grouped["whole"].replace(grouped["gap"], "")
        return Decimal(f"{whole}.{grouped['fraction']}" if grouped["fraction"] else whole)
    raise ValidationError(_("Write a number in digits, with no currency or unit, such as 25000."))


def read_integer(typed: str) -> int:
    number = read_decimal(typed)
    if number != number.to_integral_value():
        raise ValidationError(_("This must be a whole number."))
    return int(number)


def read_number(typed: str) -> int | float:
    number = read_decimal(typed)
    return int(number) if number == number.to_integral_value() else exact_float(number)


def exact_float(number: Decimal) -> float:
    if Decimal(repr(float(number))) != number:
        raise ValidationError(_("This number has more digits than the tool can take exactly."))
    return float(number)


def ensure_unambiguous(text: str) -> None:
    """1.000 is a thousand in Jakarta and one in London, and 1,000 is the reverse."""
    if _AMBIGUOUS.fullmatch(text):
        whole, digits = re.split("[.,]", text)
        shortest = f"{whole}.{digits}".rstrip("0").rstrip(".")
        readings = {
            "typed": text,
            "large": whole + digits,
            "small": shortest if digits.endswith("0") else f"{shortest}0",
        }
        raise ValidationError(
            _("%(typed)s can be read in two ways. Write %(large)s or %(small)s.") % readings
        )
