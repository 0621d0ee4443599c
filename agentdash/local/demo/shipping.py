"""Read weights and routes: "1kg dan 5kg dari Bandung ke Medan" is two calls."""

import re
from collections.abc import Iterator
from itertools import product

from agentdash.limits import CALLS_PER_STEP
from agentdash.local.demo.plans import Call, Unclear, call
from agentdash.local.demo.quantities import NUMBER, whole_number

GRAMS = {"ton": 10**6, "kilogram": 1000, "kilo": 1000, "kg": 1000, "ons": 100}
GRAMS |= {"gram": 1, "gr": 1, "g": 1}
UNIT = rf"(?P<unit>{'|'.join(GRAMS)})s?\b"
AND = r"(?:dan|and|atau|or|vs|versus|dengan|&)"
# A bare number shares the unit of the weight after it, as in "1, 2 and 5 kg".
WEIGHT = re.compile(
    rf"(?<![\w.,-])(?P<number>{NUMBER})(?=(?:(?:,? {AND}|,) {NUMBER})* ?{UNIT})", re.I
)
HALF = re.compile(r"\b(?:setengah|half an?|1/2) ?(?=[kt])", re.I)
# Any of these beside a weight changes it: "2 kg 500 gram", "3 x 2 kg", "2 kilo setengah".
OTHER_QUANTITY = re.compile(
    r"\b(?:\d[\w.,]*|setengah|seperempat|satu|dua|tiga|empat|lima|enam|tujuh|delapan|sembilan"
    r"|(?:se)?(?:puluh|ratus|ribu|lusin)|half|quarter|two|three|four|five|six|seven|eight|nine|ten"
    r"|hundred|thousand|dozen|twice)\b|\bx\d+",
    re.I,
)
KILOGRAMS_AND_GRAMS = re.compile(rf"(?<![a-z])k(?:g|ilo|ilogram) ({NUMBER} ?(?:g|ons)\w*)", re.I)

NOT_CITIES = (
    "dari|dr|from|ke|to|menuju|tujuan|dan|and|atau|or|vs|untuk|for|dengan|with|berapa|how|what|the|a"
    "|ongkir|ongkos|kirim|shipping|ship|send|cost|know|check|get|calculate|compare|please|ya|jne"
    "|deliver|mail|post|move|pay|see|find|estimate|quote|ask|have|me|us|my|our"
    f"|hitung|cek|bandingkan|paket|parcel|berat|seberat|kota|then|lalu|juga|also|{'|'.join(GRAMS)}"
)
WORD = rf"(?!(?:{NOT_CITIES})s?\b)[^\W\d_]+\b"
# A name goes on while its words are capitalised, or with a word that many names have.
CITY = (
    rf"\b(?:(?:bandar?|tanjung|kuala|pangkal|palangka|labuan|new|san) )?{WORD}"
    rf"(?: (?:(?-i:(?=[A-Z])){WORD}|(?:utara|selatan|timur|barat|pusat)\b))*"
)
CITIES = rf"(?:kota )?{CITY}(?:(?:(?:, {CITY})*,? {AND}) {CITY})*"
FROM, TO = r"\b(?:dari|dr|from) ", r"\b(?:ke|to|menuju|tujuan) "
ORIGIN = re.compile(rf"{FROM}({CITIES})", re.I)
BARE_ORIGIN = re.compile(rf"({CITY})(?= {TO}{CITY})", re.I)
DESTINATION = re.compile(rf"{TO}({CITIES})", re.I)
ARROW = re.compile(r"(?<=[^\W\d]) ?(?:->|→) ?(?=[^\W\d])|(?<=[a-z])(?:-| - )(?=[a-zA-Z])")

KINDS = ("kota_asal", "kota_tujuan", "berat_gram")


def read(clause: str, indonesian: bool) -> list[Call]:
    clause = ARROW.sub(" to ", HALF.sub("0.5 ", clause))
    rest = re.sub(r"(?i)\b[A-Z]{2,5}-\d+", "", WEIGHT.sub(" ", clause))
    if other := OTHER_QUANTITY.findall(rest) or KILOGRAMS_AND_GRAMS.findall(clause):
        raise Unclear("unknown_word", word=other[0])
    mentions = sorted(_mentions(clause), key=lambda mention: mention[0])
    parcels: list[dict[str, list[str | int]]] = [{}]
    last_kind = None
    for _, kind, value in mentions:
        if kind in parcels[-1] and kind != last_kind:
            parcels.append({})
        parcels[-1].setdefault(kind, []).append(value)
        last_kind = kind

    # What a parcel leaves out, it shares with the one before, or else with one after.
    known = {kind: values for parcel in reversed(parcels) for kind, values in parcel.items()}
    if len(known) < len(KINDS):
        raise Unclear("need_parcel")
    calls = []
    for parcel in parcels:
        known |= parcel
        for values in product(*(known[kind] for kind in KINDS)):
            calls.append(call("hitung_ongkir", **dict(zip(KINDS, values, strict=True))))
            if len(calls) > CALLS_PER_STEP:
                raise Unclear("too_much")
    return calls


def _mentions(clause: str) -> Iterator[tuple[int, str, str | int]]:
    for found in WEIGHT.finditer(clause):
        grams = GRAMS[found["unit"].lower()]
        yield found.start(), "berat_gram", whole_number(found["number"], times=grams)
    origins = list(ORIGIN.finditer(clause)) or list(BARE_ORIGIN.finditer(clause))
    for kind, places in (("kota_asal", origins), ("kota_tujuan", DESTINATION.finditer(clause))):
        for found in places:
            for city in re.findall(CITY, found[1], re.I):
                yield found.start(), kind, city.title() if city.islower() else city
