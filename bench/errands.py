"""What the staff of a shop ask for, with the calls that each request leads to."""

from typing import NamedTuple

CITIES = ["Jakarta", "Surabaya", "Bandung", "Medan", "Semarang", "Makassar", "Denpasar", "Padang"]
GIVEN = ["Budi", "Sari", "Agus", "Putri", "Rizky", "Ayu", "Hendra", "Lestari", "Wayan", "Intan"]
FAMILY = ["Santoso", "Wijaya", "Halim", "Pratama", "Siregar", "Nasution", "Gunawan", "Kusuma"]


class Use(NamedTuple):
    tool: str
    arguments: dict
    result: dict
    preview: dict | None = None


class Errand(NamedTuple):
    request: str
    uses: list[Use]
    answer: str


def choose(agent, chance):
    if agent == "finance":
        return chance.choices([transfer, refund, find_orders], [3, 3, 4])[0](chance)
    return chance.choices([stock_and_shipping, find_orders, readdress], [7, 2, 1])[0](chance)


def stock_and_shipping(chance):
    sku, units = f"TKP-{chance.randrange(10_000, 100_000)}", chance.randrange(200)
    (origin, target), kilograms = chance.sample(CITIES, 2), chance.randint(1, 9)
    parcel = {"kota_asal": origin, "kota_tujuan": target, "berat_gram": kilograms * 1000}
    return Errand(
        f"Stok SKU {sku} berapa? Kalau ada, hitung ongkir {kilograms}kg dari {origin} ke {target}",
        [
            Use("cek_stok_produk", {"sku": sku}, {"sku": sku, "stok": units, "gudang": "Cikarang"}),
            Use("hitung_ongkir", parcel, {"kurir": "JNE Reguler", "ongkir": kilograms * 12_000}),
        ],
        f"Stok **{sku}** ada {units} unit di Cikarang. Ongkirnya {_rupiah(kilograms * 12_000)}.",
    )


def find_orders(chance):
    name = _name(chance)
    orders = [
        {"nomor": _order(chance), "pelanggan": name, "kota": chance.choice(CITIES)}
        | {"total": chance.randrange(20, 900) * 1000, "status": "paid"}
        for _ in range(chance.randint(1, 3))
    ]
    return Errand(
        f"Cari pesanan atas nama {name}",
        [Use("cari_pesanan", {"kata_kunci": name}, {"pesanan": orders})],
        f"Ada {len(orders)} pesanan:\n\n" + "\n".join(f"- {each['nomor']}" for each in orders),
    )


def readdress(chance):
    order = _order(chance)
    address = f"Jl. {chance.choice(FAMILY)} {chance.randint(1, 200)}, {chance.choice(CITIES)}"
    change = {"nomor_pesanan": order, "alamat": address}
    return Errand(
        f"Ubah alamat {order} ke {address}",
        [Use("ubah_alamat_pesanan", change, change)],
        f"Alamat {order} sudah diubah.",
    )


def transfer(chance):
    name, account = _name(chance), str(chance.randrange(10**9, 10**10))
    amount = int(10 ** chance.uniform(2, 5.1)) * 1000
    payment = {"rekening_tujuan": account, "jumlah": amount, "catatan": ""}
    preview = _preview(f"Transfer {_rupiah(amount)} to {name}", "transfer", holder=name)
    return Errand(
        f"Transfer {_rupiah(amount)} to account {account}",
        [Use("transfer_dana", payment, {"id_transfer": f"TRF-{account[:6]}"}, preview)],
        f"That settles the transfer to {name}.",
    )


def refund(chance):
    name, order, total = _name(chance), _order(chance), chance.randrange(20, 900) * 1000
    preview = _preview(f"Refund {_rupiah(total)} to {name} for {order}", "refund", total=total)
    arguments = {"nomor_pesanan": order, "alasan": "Barang rusak"}
    return Errand(
        f"Refund order {order}, the goods arrived broken",
        [Use("refund_pesanan", arguments, {"status": "refunded"}, preview)],
        f"That settles the refund of {order}.",
    )


def _preview(title, action, **facts):
    return {"title": title, "action": action, "facts": facts, "context": {}, "changes": []}


def _name(chance):
    return f"{chance.choice(GIVEN)} {chance.choice(FAMILY)}"


def _order(chance):
    return f"ORD-{chance.randrange(10**6, 10**7)}"


def _rupiah(amount):
    return f"Rp {amount:,}".replace(",", ".")
