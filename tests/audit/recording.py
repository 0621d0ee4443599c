from agentdash.audit.catalogue import EventType
from agentdash.audit.changes import change


def record(count, **data):
    """Events that belong to no conversation."""
    with change() as tx:
        for number in range(count):
            tx.record(EventType.ACCOUNT_SIGNED_IN, actor=None, data={"number": number, **data})
