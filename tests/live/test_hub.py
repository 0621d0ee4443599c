import asyncio
from concurrent.futures import ThreadPoolExecutor

from agentdash.live.hub import MISSED, REMEMBERED_UPDATES, Hub

CHANGED = {"topic": "approvals", "kind": "changed"}


def heard_after(updates):
    """What a listener hears of the updates that came between its view and its listening."""

    async def hear():
        hub, heard = Hub(), []
        hub.dispatch(CHANGED | {"too": "early"})
        since = hub.position
        for update in updates:
            hub.dispatch(update)
        with hub.listening([("approvals", "changed")], heard.append, since=since):
            pass
        await hub.close()
        return heard

    # In a thread, since Playwright may be running its own loop in this one.
    with ThreadPoolExecutor() as pool:
        return pool.submit(asyncio.run, hear()).result()


def test_an_update_between_reading_and_listening_is_not_lost():
    assert heard_after([{"topic": "user:1", "kind": "access"}, CHANGED]) == [CHANGED]


def test_a_listener_too_far_behind_is_told_to_look_again():
    flood = [{"topic": "user:1", "kind": "access"}] * REMEMBERED_UPDATES
    assert heard_after([CHANGED, *flood]) == [MISSED]
