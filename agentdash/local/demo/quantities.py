"""Numbers as Indonesians and English speakers write them."""

import re
from fractions import Fraction

from agentdash.local.demo.plans import Unclear

NUMBER = r"-?[0-9](?:[0-9.,]{0,40}[0-9])?"
DOTS, COMMAS = (".", ","), (",", ".")  # The mark between thousands, and the decimal point.


def whole_number(text: str, *, times: int, indonesian: bool) -> int:
    """`text` times a unit, as 1,5 times 1000 for "1,5 kg". Anything doubtful is Unclear."""
    # Grams and rupiah have no fractions, so 2.000 and 2,000 are two thousand in either language.
    dots_group = indonesian if times > 1 else "," not in text
    for thousands, point in (DOTS, COMMAS) if dots_group else (COMMAS, DOTS):
        if re.fullmatch(rf"-?([1-9]\d{{0,2}}(\{thousands}\d{{3}})+|\d+)(\{point}\d+)?", text):
            value = Fraction(text.replace(thousands, "").replace(point, ".")) * times
            if value.denominator == 1:
                return int(value)
    raise Unclear("bad_number", number=text)
