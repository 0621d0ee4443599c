"""Deleting a customer."""

from typing import Any

from tools_app.decorator import tool
from tools_app.definition import Context, FieldChange, Preview, ToolError
from tools_app.shop.database import Row, changing, ensure_unchanged, read

CUSTOMER = (
    "SELECT name, email, (SELECT count(*) FROM shop.orders WHERE customer_id = id) AS orders"
    " FROM shop.customers WHERE id = %s"
)


def preview_deletion(id_pelanggan: int) -> Preview:
    customer = _the_customer(read(CUSTOMER, id_pelanggan), id_pelanggan)
    return Preview(
        title=f"Delete {customer['name']} and their orders ({customer['orders']})",
        facts=customer,
        changes=[FieldChange(name, value, None) for name, value in customer.items()],
        action="delete customer",
    )


@tool(risk="irreversible", preview=preview_deletion)
def hapus_pelanggan(context: Context, id_pelanggan: int) -> dict[str, Any]:
    """Delete a customer and all their orders for good. Get the id from cari_pesanan first."""
    with changing() as shop:
        # Locking the customer keeps a new order from arriving between the count and the delete.
        shop.execute("SELECT FROM shop.customers WHERE id = %s FOR UPDATE", [id_pelanggan])
        customer = _the_customer(shop.execute(CUSTOMER, [id_pelanggan]).fetchall(), id_pelanggan)
        ensure_unchanged(context, customer)
        shop.execute("DELETE FROM shop.orders WHERE customer_id = %s", [id_pelanggan])
        shop.execute("DELETE FROM shop.customers WHERE id = %s", [id_pelanggan])
    return {
        "id_pelanggan": id_pelanggan,
        "nama": customer["name"],
        "pesanan_dihapus": customer["orders"],
    }


def _the_customer(found: list[Row], customer_id: int) -> Row:
    if not found:
        raise ToolError(f"No customer has the id {customer_id}.")
    return found[0]
