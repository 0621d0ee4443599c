"""Stock and shipping rates."""

from typing import Annotated, Any

from pydantic import Field

from tools_app.decorator import tool
from tools_app.definition import ToolError
from tools_app.shop.database import read

RUPIAH_PER_KG = 12_000

City = Annotated[str, Field(pattern=r"\S", max_length=100)]


@tool(risk="read")
def cek_stok_produk(sku: Annotated[str, Field(description="Such as TKP-12345")]) -> dict[str, Any]:
    """Look up a product's stock, warehouse and price in rupiah by its SKU."""
    found = read(
        "SELECT sku, name AS nama, stock AS stok, warehouse AS gudang, price AS harga"
        " FROM shop.products WHERE sku = %s",
        sku.strip().upper(),
    )
    if not found:
        raise ToolError(f"No product has the SKU {sku}.")
    return found[0]


@tool(risk="read")
def hitung_ongkir(
    kota_asal: Annotated[City, Field(description="The city that the parcel leaves from")],
    kota_tujuan: Annotated[City, Field(description="The city that it goes to")],
    berat_gram: Annotated[int, Field(gt=0, description="Weight in grams: 2 kg is 2000")],
) -> dict[str, Any]:
    """Work out the shipping cost in rupiah between two cities. Each started kilogram counts."""
    kilograms = (berat_gram + 999) // 1000
    return {
        "kota_asal": kota_asal,
        "kota_tujuan": kota_tujuan,
        "berat_gram": berat_gram,
        "berat_ditagih_kg": kilograms,
        "ongkir": kilograms * RUPIAH_PER_KG,
        "mata_uang": "IDR",
        "kurir": "JNE Reguler",
    }
