"""One reader for each thing that the sample shop can do. Each turns a clause into calls."""

import re
from collections.abc import Callable
from typing import NamedTuple

from agentdash.local.demo import shipping
from agentdash.local.demo.plans import Call, Unclear, call
from agentdash.local.demo.quantities import NUMBER, whole_number

ORDER = r"\bORD-\d+\b"
SKU = r"\b(?!ORD-)[A-Z]{2,5}-\d+\b"
ACCOUNT = (
    r"\b(?:ke|to|kepada|rekening|rek|account)\.?:? (?:(?:no|nomor|number)\.? )?(\d[\d-]{3,}\d)\b"
)
RUPIAH = {"ribu": 10**3, "rb": 10**3, "k": 10**3, "thousand": 10**3}
RUPIAH |= {"juta": 10**6, "jt": 10**6, "million": 10**6, "miliar": 10**9, "billion": 10**9}
AMOUNT = rf"(?:\b(?:rp|idr)\.? ?|(?<![\w.,-]))({NUMBER})(?: ?({'|'.join(RUPIAH)}))?\b"
FOREIGN_MONEY = r"[$€£¥]|\b(?:usd|eur|sgd|dol+ars?|euros?)\b"
REMARK = (
    r",? \b(?:because|karena|alasan(?:nya)?|reason|catatan|note|untuk|for)\b:? "
    r"(?!ORD-|order|pesanan|rp|\d)"
)
ARITHMETIC = r"[-(]*\d[\d.,]*\)* ?(?:[-+*/^\u00d7\u00f7] ?[-(]*\d[\d.,]*\)* ?)+"

STATUSES = {
    "paid": "paid|dibayar",
    "shipped": "shipped|dikirim",
    "delivered": "delivered|terkirim|diterima",
    "refunded": "refunded|di-?refund",
}
# The words for a grouping in either language, and its SQL.
GROUPINGS = {
    ("city", "kota"): "city",
    ("product", "produk"): "(SELECT name FROM shop.products p WHERE p.sku = o.sku)",
    ("customer", "pelanggan"): "(SELECT name FROM shop.customers WHERE id = customer_id)",
    ("month", "bulan"): "to_char(placed_at, 'YYYY-MM')",
}


def stock(clause: str, indonesian: bool) -> list[Call]:
    skus = _all(SKU, clause) or _all(r"\bsku:? ([\w-]*\d[\w-]*)", clause)
    if not skus:
        raise Unclear("need_sku")
    return [call("cek_stok_produk", sku=sku.upper()) for sku in dict.fromkeys(skus)]


def transfer(clause: str, indonesian: bool) -> list[Call]:
    request, note = _without_remark(clause)
    accounts = _all(ACCOUNT, request)
    amounts = re.findall(AMOUNT, re.sub(ACCOUNT, "", request, flags=re.I), re.I)
    if not accounts or len(amounts) != len(accounts) or _first(FOREIGN_MONEY, request):
        raise Unclear("need_transfer")
    return [
        call(
            "transfer_dana",
            rekening_tujuan=account.replace("-", ""),
            jumlah=whole_number(number, times=RUPIAH.get(unit.lower(), 1), indonesian=indonesian),
            **({"catatan": note} if note else {}),
        )
        for account, (number, unit) in zip(accounts, amounts, strict=True)
    ]


def refund(clause: str, indonesian: bool) -> list[Call]:
    request, reason = _without_remark(clause)
    if not (orders := _all(ORDER, request)):
        raise Unclear("need_order")
    if _first(
        r"\d|\b(?:half|setengah|part|partial|sebagian)\b", re.sub(ORDER, "", request, flags=re.I)
    ):
        raise Unclear("whole_refunds")
    because = {"alasan": reason} if reason else {}
    return [call("refund_pesanan", nomor_pesanan=order.upper(), **because) for order in orders]


def deletion(clause: str, indonesian: bool) -> list[Call]:
    listed = _first(
        r"\b(?:customers?|pelanggan)(?: id| nomor| number| no\.?)? #?"
        r"(\d+(?:(?:,|,? and|,? dan) \d+)*)\b",
        clause,
    )
    if not listed:
        raise Unclear("need_customer")
    return [call("hapus_pelanggan", id_pelanggan=int(n)) for n in _all(r"\d+", listed)]


def address(clause: str, indonesian: bool) -> list[Call]:
    order = _first(ORDER, clause)
    street = _first(rf"{ORDER}.*? (?:to|ke|menjadi|jadi):? (.+)", clause).strip(" .\"'")
    if not street:
        raise Unclear("need_address")
    return [call("ubah_alamat_pesanan", nomor_pesanan=order.upper(), alamat=street)]


def orders(clause: str, indonesian: bool) -> list[Call]:
    named = [name for name, words in STATUSES.items() if _first(rf"\b(?:{words})\b", clause)]
    statuses = [{"status": name} for name in named] or [{}]
    owner = _first(r"\b(?:orders?|pesanan) (.+)", clause) or _first(r"(\w+)'s orders", clause)
    filler = rf"\b(?:{'|'.join(STATUSES.values())}|yang|sudah|of|from|for|by|in|to|dari|untuk|di|ke"
    filler += (
        r"|milik|atas nama|pelanggan|customer|kota|status|with|that|are|terbaru|please)\b|[?.!,]"
    )
    words = " ".join(re.sub(filler, " ", owner, flags=re.I).split())
    terms = _all(ORDER, clause) or _all(SKU, clause) or [words]
    return [
        call("cari_pesanan", kata_kunci=term, **status) for term in terms for status in statuses
    ]


def sales(clause: str, indonesian: bool) -> list[Call]:
    wanted = clause.lower().replace("cities", "city")
    for words, column in GROUPINGS.items():
        if any(word in wanted for word in words):
            by_month = "month" in words
            name, total = words[indonesian], "penjualan" if indonesian else "sales"
            query = call(
                "query_toko",
                sql=f"SELECT {column} AS {name}, sum(total)::bigint AS {total} FROM shop.orders o"
                f" WHERE status <> 'refunded' GROUP BY 1 ORDER BY {'1' if by_month else '2 DESC'}",
            )
            if not _first(r"\b(?:chart|graph|plot|grafik|diagram|pie)\b", clause):
                return [query]
            kinds = {"pie": "pie|lingkaran", "line": "line|garis", "bar": "bar|batang"}
            asked = [kind for kind, names in kinds.items() if _first(rf"\b(?:{names})\b", clause)]
            kind = asked[0] if asked else "line" if by_month else "bar"
            return [query._replace(chart=(kind, f"{total.capitalize()} per {name} (Rp)"))]
    raise Unclear("need_grouping")


def tables(clause: str, indonesian: bool) -> list[Call]:
    return [call("query_toko")]


def arithmetic(clause: str, indonesian: bool) -> list[Call]:
    return [call("calculate", expression=sum.strip(" .,")) for sum in _all(ARITHMETIC, clause)]


class Topic(NamedTuple):
    cue: str
    read: Callable[[str, bool], list[Call]]


# Where a clause has cues of several, the first of these wins.
TOPICS = [
    Topic(r"\b(?:alamat|address)\b", address),
    Topic(
        r"\b(?:transfer(?:kan)?|kirim(?:kan)? (?:uang|dana|rp)|(?:send|pay|bayar) rp)(?![a-z])",
        transfer,
    ),
    Topic(r"\b(?:refund|kembalikan (?:uang|dana))\b", refund),
    Topic(r"\b(?:hapus(?:kan)?|delete|erase|remove)\b", deletion),
    Topic(
        r"\b(?:ongkir(?:nya)?|ongkos|kirim|pengiriman|shipping|ship|postage)\b|\d ?kg\b",
        shipping.read,
    ),
    Topic(r"\b(?:sales|revenue|penjualan|omzet)\b", sales),
    Topic(r"\b(?:stok(?:nya)?|stock|tersedia|available|sisa|harga|price)\b", stock),
    Topic(rf"\b(?:orders|pesanan)\b|{ORDER}", orders),
    Topic(r"\b(?:tables|tabel)\b", tables),
    Topic(SKU, stock),
    Topic(rf"(?<![\w-]){ARITHMETIC}", arithmetic),
]


def _without_remark(clause: str) -> tuple[str, str]:
    request, *remark = re.split(REMARK, clause, maxsplit=1, flags=re.I)
    return request, "".join(remark).strip(" .\"'")


def _all(pattern: str, text: str) -> list[str]:
    return re.findall(pattern, text, re.I)


def _first(pattern: str, text: str) -> str:
    return next(iter(_all(pattern, text)), "")
