from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from agentdash.evidence.bundles import verify_bundle
from tests.oversight.desk import configure, desk, desk_model

__all__ = ["configure", "desk", "desk_model"]


def test_the_auditor_finds_a_transfers_whole_story(site, visit, desk, audrey):
    call = desk.ask("refund", "Transfer the money for ORD-1003.", customer="Ines", amount=500)
    desk.decide(call, desk.abe, desk.bea, reason="Matches the invoice")
    desk.ask("find", customer="W" * 200)
    page = visit(site, audrey, "/history/", reduced_motion="reduce")
    expect(page.get_by_role("heading", name="2 calls")).to_be_visible()

    page.get_by_role("searchbox").fill("ord-1003")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="1 call")).to_be_visible()
    page.get_by_role("link", name="refund Refund ••••").click()

    expect(page.get_by_role("heading", level=1)).to_have_text("Refund Ines")
    expect(page.locator(".event__sentence")).to_have_text(
        [
            "The agent asked for refund",
            "abe approved refund",
            "bea approved refund",
            "refund started",
            "refund succeeded",
        ]
    )
    page.locator("summary", has_text="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Evidence bundle, unmasked").click()
    assert b"Matches the invoice" in download.value.path().read_bytes()
    verify_bundle(download.value.path().read_bytes().splitlines(keepends=True))

    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 320, "height": 640})
    page.emulate_media(color_scheme="dark")
    assert Axe().run(page).response["violations"] == []
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    page.locator(".event", has_text="bea approved").get_by_role("link").click()
    expect(page.locator(".event:target")).to_contain_text("bea approved refund")
