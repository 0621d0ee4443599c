import anthropic
import pytest

from agentdash.local import demo

TOOLS = [{"name": "refund", "input_schema": {"type": "object"}}]


@pytest.fixture(scope="module")
def claude():
    with anthropic.Anthropic(api_key="dummy-key", base_url=demo.serve(), max_retries=0) as client:
        yield client


def test_it_is_started_once_and_on_loopback():
    assert demo.serve() == demo.serve()
    assert demo.serve().startswith("http://127.0.0.1:")


def test_the_sdk_reads_a_reply_word_by_word_with_exact_integers(claude):
    messages = [{"role": "user", "content": 'refund {"order": 9007199254740993}'}]
    options = {"model": "demo", "max_tokens": 100, "tools": TOOLS}
    with claude.beta.messages.stream(messages=messages, **options) as stream:
        assert list(stream.text_stream) == ["Calling", " `refund`."]
        reply = stream.get_final_message()
    assert (reply.model, reply.stop_reason) == ("demo", "tool_use")
    assert reply.content[1].input == {"order": 9007199254740993}


def test_a_request_that_it_cannot_read_is_refused_as_the_api_would(claude):
    with pytest.raises(anthropic.BadRequestError, match="cannot read this request"):
        claude.messages.create(model="demo", max_tokens=100, messages=[{}], stream=True)
