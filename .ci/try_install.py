"""Install agentdash in a new environment and run its main job from an empty directory.

Usage: python .ci/try_install.py WHEEL_OR_URL
"""

import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import httpx2

PINS = Path(__file__).resolve().parent.parent / "requirements.txt"
QUESTION = "Stok SKU TKP-12345 berapa? Kalau ada, hitung ongkir 2kg dari Jakarta ke Surabaya"
INHERITED = ("ANTHROPIC_", "AGENTDASH_", "PYTHON", "DJANGO_")


def main(source: str, scratch: Path) -> None:
    agentdash = install(source, scratch / "venv")
    empty = scratch / "empty"
    empty.mkdir()
    env = {name: os.environ[name] for name in os.environ if not name.startswith(INHERITED)}
    options = {"cwd": empty, "env": env | {"AGENTDASH_HOME": str(scratch / "home")}, "text": True}

    def run(*arguments: str) -> str:
        return subprocess.check_output([agentdash, *arguments], timeout=120, **options).strip()

    with subprocess.Popen(
        [agentdash, "up", "--port", "0"], stdout=subprocess.PIPE, **options
    ) as up:
        try:
            url, link = (up.stdout.readline().split()[-1] for _ in range(2))
            with httpx2.Client(
                base_url=url, follow_redirects=True, timeout=90, trust_env=False
            ) as web:
                check_pages(web, link)
                check_main_job(web, run("token", "add", "olga.sample"))
            assert "Verified" in run("audit", "verify")
        finally:
            up.terminate()
    assert up.returncode == 0
    assert not any(empty.iterdir()), "it wrote into the working directory"

    run("init")
    run("check", "agentdash.toml")
    print(f"{source} runs the main job.")


def install(source: str, prefix: Path) -> Path:
    venv.create(prefix, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", "--constraint", PINS, source], check=True)
    return prefix / "bin" / "agentdash"


def check_pages(web: httpx2.Client, link: str) -> None:
    sign_in = web.get("/", headers={"Accept-Language": "id"}).raise_for_status().text
    assert 'lang="id"' in sign_in
    indonesian = web.get(link, headers={"Accept-Language": "id"}).raise_for_status().text
    assert "Langsung ke konten" in indonesian, "the Indonesian catalogue is missing"

    page = web.get(link).raise_for_status().text
    assert "olga.sample" in page
    assets = set(re.findall(r'"(/static/[^"#]+)', page))
    assert {".css", ".js"} <= {Path(asset.partition("?")[0]).suffix for asset in assets}
    for asset in assets:
        assert web.get(asset).raise_for_status().content


def check_main_job(web: httpx2.Client, token: str) -> None:
    headers = {"Authorization": f"Bearer {token}"}
    run = web.post("/api/v1/runs?wait=60", json={"text": QUESTION}, headers=headers).json()
    assert run["state"] == "done", run
    assert [call["tool"] for call in run["calls"]] == ["cek_stok_produk", "hitung_ongkir"]
    assert all(fact in run["answer"] for fact in ("42", "Cikarang", "Rp 24.000")), run["answer"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1], Path(directory))
