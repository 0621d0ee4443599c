"""The work's tools, declared as a user of agentdash would."""

from agentdash import tool
from bench import work


@tool(risk="read")
def cek_stok_produk(sku: str) -> str:
    """Cek stok."""
    return work.cek_stok_produk(sku)


@tool(risk="read")
def hitung_ongkir(kota_asal: str, kota_tujuan: str, berat_gram: int) -> str:
    """Hitung ongkir."""
    return work.hitung_ongkir(kota_asal, kota_tujuan, berat_gram)


@tool(risk="irreversible")
def kirim_refund(order_id: str) -> str:
    """Kirim refund."""
    return work.kirim_refund(order_id)
