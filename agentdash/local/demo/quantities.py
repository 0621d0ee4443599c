"""Numbers as Indonesians and English speakers write them."""

import re
from fractions import Fraction

from agentdash.local.demo.plans import Unclear

NUMBER = r"-?[0-9](?>[0-9.,]{0,40}[0-9]|)"
# The mark between thousands and the decimal point, in Indonesian and in English.
MARKS = ((".", ","), (",", "."))


def whole_number(text: str, *, times: int) -> int:
    """`text` times a unit, as 1,5 times 1000 for "1,5 kg". Anything doubtful is Unclear."""
    readings = {
        Fraction(text.replace(thousands, "").replace(point, ".")) * times
        for thousands, point in MARKS
        if re.fullmatch(rf"-?([1-9]\d{{0,2}}(\{thousands}\d{{3}})+|\d+)(\{point}\d+)?", text)
    }
    # Grams and rupiah have no fractions, so 2.000 of them is two thousand in either language.
    if len(readings) > 1 and times > 1:
        raise Unclear("two_readings", number=text)
    if not readings or (value := max(readings, key=abs)).denominator != 1:
        raise Unclear("bad_number", number=text)
    return int(value)
