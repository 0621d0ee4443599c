"""An installation that lives in a directory of the caller's, with its own Postgres and Redis."""

import os
from contextlib import contextmanager
from pathlib import Path

import django

REPOSITORY = Path(__file__).parents[1]
CONFIG = """
modules = ["tools_app.shop"]

[agents.support]
system = "You help the staff of an online shop."
tools = ["cek_stok_produk", "hitung_ongkir", "cari_pesanan", "ubah_alamat_pesanan"]

[agents.finance]
system = "You help the accountants of an online shop."
tools = ["cari_pesanan", "transfer_dana", "refund_pesanan"]

[[rules]]
name = "Large transfers"
tool = "transfer_dana"
when = "args.jumlah >= 10000000"
approvals = 2
group = "finance"

[[rules]]
name = "Huge transfers"
tool = "transfer_dana"
when = "args.jumlah >= 100000000"
deny = "The bank's own portal is for these."
"""


@contextmanager
def opened(directory, **env):
    """Set Django up on it, for this process and its children. Import models only inside."""
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "AGENTDASH_"))]:
        del os.environ[name]
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "agentdash.toml").write_text(CONFIG)
    os.environ.update(
        AGENTDASH_HOME=str(directory.resolve() / "home"),
        AGENTDASH_CONFIG=str(directory.resolve() / "agentdash.toml"),
        ANTHROPIC_API_KEY="dummy-key",
        ANTHROPIC_BASE_URL="http://127.0.0.1:9",
        DJANGO_SETTINGS_MODULE="agentdash.settings",
        PYTHONPATH=str(REPOSITORY),
        **env,
    )
    django.setup()
    from agentdash.local import services

    with services.in_use() as (postgres, _redis):
        yield postgres
