from uuid import uuid4

import pytest

from agentdash.audit.models import Content
from agentdash.oversight.mentions import find_mentions
from agentdash.refusals import Invalid, NotAllowed, TooLarge


def test_a_person_is_found_however_they_were_written(ada):
    texts = {
        "plain": "Ines Duarte called.",
        "turned": "DUARTE, Inês",
        "escaped": r'{"name":"Dear\nIn\u00eas Duarte"}',
        "hidden": "I\u200bnes Duarte",
        "phone": "Call +62 812-3456-7890.",
        "url": "https://crm.example/?to=ines%40example.com",
        "inside": "Business duartes",
        "other": "Ines Costa, 0812 9999 0000",
    }
    names = {uuid4(): name for name in texts}
    Content.objects.bulk_create(
        Content(conversation_id=id, salt="0" * 32, text=texts[name]) for id, name in names.items()
    )
    found, more = find_mentions(
        '\ufeff "Inês Duarte" \r\n081234567890\n\nines@example.com', actor=ada
    )

    whole = {names[mention.conversation_id]: mention.is_whole for mention in found}
    assert set(whole) == set(texts) - {"other"}
    assert [name for name in whole if not whole[name]] == ["inside"]
    assert not more
    for odd in ("(a+)+$ [x \\ y", "%%% a_b_c", "ßẞİ ﬁ", "李"):
        assert find_mentions(odd, actor=ada) == ([], False)


def test_only_an_admin_searches_and_only_for_something_specific(ada, audrey):
    for identifiers, actor, refusal in [
        ("Ines", audrey, NotAllowed),
        (" \n", ada, Invalid),
        ("a.", ada, Invalid),
        ("Ines\n" * 11, ada, TooLarge),
    ]:
        with pytest.raises(refusal):
            find_mentions(identifiers, actor=actor)
