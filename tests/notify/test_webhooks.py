import hmac
from base64 import b64encode

from django.utils import timezone

from agentdash.audit.sealer import seal_all
from agentdash.notify.delivery import deliver_due
from agentdash.notify.health import failing_channels
from agentdash.notify.models import Delivery
from tests.harness.model import use
from tests.harness.waiting import eventually
from tests.notify.receivers import KEY, SECRET, deliver, let_time_pass

REFUND = [use("refund", order="SECRET-17", amount=987_654)]


def webhook(endpoint, path, events=()):
    url = f"http://{endpoint.address}{path}"
    return f'[[notifications.webhooks]]\nurl = "{url}"\nsecret = "{SECRET}"\nevents = {[*events]}\n'


def test_webhooks_are_signed_and_carry_a_link_and_no_arguments(desk, endpoint, abe):
    desk.configure(webhook(endpoint, "/all") + webhook(endpoint, "/runs", ["run.ended"]))
    run = desk.ask(REFUND, "Refunded SECRET-17.")
    [call] = desk.calls(run)
    desk.decide(call, abe, reason="SECRET reason")
    desk.work(run)
    deliver()

    sent = [(post.path, post.json["type"], post.json["data"]["state"]) for post in endpoint.posts]
    assert sorted(sent) == [
        ("/all", "call.ended", "succeeded"),
        ("/all", "call.pending", "pending"),
        ("/all", "run.ended", "done"),
        ("/runs", "run.ended", "done"),
    ]
    for post in endpoint.posts:
        signed = "{webhook-id}.{webhook-timestamp}.".format_map(post.headers).encode() + post.body
        signature = b64encode(hmac.digest(KEY, signed, "sha256")).decode()
        assert post.headers["webhook-signature"] == f"v1,{signature}"
        assert abs(int(post.headers["webhook-timestamp"]) - timezone.now().timestamp()) < 60
        assert post.json["data"]["run"] == str(run.pk)
        assert b"SECRET" not in post.body
        assert b":987654" not in post.body
        if post.json["type"] != "run.ended":
            assert post.json["data"]["url"].endswith(f"/approvals/{call.pk}/")


def test_a_failed_webhook_is_retried_under_one_id_and_shows_to_the_admin(
    desk, endpoint, client, ada
):
    desk.configure(webhook(endpoint, "/t0ken-in-the-path"))
    endpoint.statuses += [503, 307]
    desk.ask("Hello.")
    deliver()
    deliver()
    assert len(endpoint.posts) == 1

    client.force_login(ada)
    status = client.get("/status/").text
    assert "notifications.webhooks[1]" in status
    assert "It answered 503." in status
    assert "t0ken" not in status + str(Delivery.objects.values())

    for _ in range(3):
        let_time_pass()
        deliver()
    assert [post.path for post in endpoint.posts] == ["/t0ken-in-the-path"] * 3
    assert len({post.headers["webhook-id"] for post in endpoint.posts}) == 1
    assert failing_channels() == []


def test_a_channel_that_hangs_delays_no_call_and_no_other_channel(desk, endpoint, mailbox, abe):
    desk.configure(webhook(endpoint, "/hang"))
    run = desk.ask(REFUND, "Done.")
    seal_all()
    senders = deliver_due()
    assert endpoint.hanging.wait(10)

    assert eventually(mailbox.take) == [("abe", "Decision needed: refund")]
    desk.decide(desk.calls(run)[0], abe)
    assert desk.work(run).state == "done"
    assert any(sender.is_alive() for sender in senders)

    endpoint.released.set()
    for sender in senders:
        sender.join(10)


def test_a_chat_hears_of_its_own_groups_calls(desk, endpoint, abe):
    desk.configure(f"""
        [[rules]]
        name = "Refunds"
        tool = "refund"
        group = "finance"

        [notifications]
        apprise = "json://{endpoint.address}/everyone"
        groups.finance = "json://{endpoint.address}/finance"
        groups.legal = "json://{endpoint.address}/legal"
    """)
    run = desk.ask([*REFUND, use("cancel", order="SECRET-18")], "Done.")
    deliver()

    assert sorted((post.path, post.json["title"]) for post in endpoint.posts) == [
        ("/everyone", "Decision needed: cancel"),
        ("/everyone", "Decision needed: refund"),
        ("/finance", "Decision needed: refund"),
    ]
    [post] = [post for post in endpoint.posts if post.path == "/finance"]
    assert f"/approvals/{desk.calls(run)[0].pk}/" in post.json["message"]
    assert not any(b"SECRET" in post.body for post in endpoint.posts)
