import pytest

from agentdash.config import ConfigError
from tests.config.test_loading import BILLING, WEBHOOK_SECRET
from tests.tools_app.manual import example

BASE = 'modules = ["billing"]\n[agents.support]\ntools = ["refund"]\n'
RULE = '[[rules]]\nname = "r"\ntool = "refund"\n'
HTTP = '[tools.t]\nkind = "http"\ndescription = "d"\nurl = "https://a.example/"\n'
MCP = '[mcp.git]\ncommand = ["git-server"]\nallow = ["*"]\n'
HOOK = f'[[notifications.webhooks]]\nurl = "https://a.example"\nsecret = "{WEBHOOK_SECRET}"\n'


def mistakes(configure, text, billing=BILLING):
    with pytest.raises(ConfigError) as refused:
        configure(text, billing=billing)
    return [str(problem) for problem in refused.value.problems]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('[[rule]]\nname = "r"', "rule: Unknown key. Did you mean `rules`?"),
        ('[rules]\nname = "r"', "rules: Start each rule with [[rules]]"),
        ("max_step = 5", "agents.support.max_step: Unknown key. Did you mean `max_steps`?"),
        ('max_steps = "5"', "agents.support.max_steps: Write a whole number"),
        ('provider = "vertex"', "agents.support.provider: This key belongs at the top"),
        (
            '[agents.b]\ntools = ["refnd"]',
            "agents.b.tools: No tool matches `refnd`. Did you mean `refund`?",
        ),
        (
            RULE.replace("refund", "Refund"),
            "rules[1].tool: No tool matches `Refund`. Did you mean `refund`?",
        ),
        (RULE + "approval = 2", "rules[1].approval: Unknown key. Did you mean `approvals`?"),
        (RULE + "approvals = 0", "rules[1].approvals: It must be greater than or equal to 1."),
        (RULE + 'approvals = 2\ndeny = "No."', "rules[1]: A rule either denies or asks"),
        (RULE + 'deny = " "', "rules[1].deny: It is blank."),
        (RULE + 'group = "back\u00a0office"', "rules[1].group: No group can be called"),
        (RULE + RULE, "rules[2].name: Another rule has this name"),
        (
            RULE + 'when = "window.count > 1"\nwindow_seconds = 5\nwindow_by = "cart"',
            "rules[1].window_by: `cart` is no argument. Did you mean `card`?",
        ),
        (
            '[tools.refnud]\nrisk = "read"',
            "tools.refnud: No tool matches `refnud`. Did you mean `refund`?",
        ),
        (
            '[tools.refund]\nrisk = "low"',
            "tools.refund.risk: It must be 'read', 'write' or 'irreversible'.",
        ),
        ('[tools.refund]\nsensitive = ["cart"]', "tools.refund: `sensitive` names `cart`"),
        (
            '[tools.refund]\nsensitive = ["card"]\npreview = "To {card}"',
            "tools.refund: Lists show a preview's title",
        ),
        ('[tools.refund]\npreview = "Pay {amont}"', "tools.refund: The preview names `amont`"),
        (
            '[tools.refund]\npreview = { title = "t", tool = "calculate" }',
            "tools.refund.preview: `calculate` needs `expression`",
        ),
        (
            HTTP + 'risk = "read"\n[tools.refund]\npreview = { title = "t", tool = "t" }\n'
            '[[rules]]\nname = "r"\ntool = "t"',
            "tools.refund.preview.tool: A preview would call `t` past the rule 'r'.",
        ),
        (HTTP.replace("tools.t", "tools.refund"), "tools.refund: Another tool is called `refund`"),
        (HTTP.replace("tools.t", 'tools."a b"'), "tools.a b: A tool's name takes"),
        (HTTP.replace('kind = "http"\n', ""), "tools.t.kind: This key is required"),
        (HTTP.replace('"http"', '"mcp"'), "tools.t.kind: An MCP server has its own table"),
        (
            HTTP + 'preview = { title = "t", fact = [] }',
            "tools.t.preview.fact: Unknown key. Did you mean `facts`?",
        ),
        (
            HTTP + 'headers.X = "${NO_SUCH_KEY}"',
            "tools.t.headers.X: The environment variable NO_SUCH_KEY is not set.",
        ),
        (
            HTTP + 'headers.X = "Bearer $PAY_TOKEN"',
            "tools.t.headers.X: Write a variable as ${NAME}",
        ),
        (HTTP + 'headers.X = "Bearer {{TOKEN}}"', "tools.t.headers.X: Write a variable as"),
        (HTTP + 'headers.X = "%PAY_TOKEN%"', "tools.t.headers.X: Write a variable as"),
        (HTTP + "input_schema.properties.a.default = 2027-01-02", "tools.t.input_schema"),
        ('model = "${MODEL}"', "agents.support.model: Variables are secrets"),
        (MCP.replace('allow = ["*"]', ""), "mcp.git.allow: This key is required."),
        (MCP + RULE.replace("refund", "git__comit"), "rules[1].tool: No tool matches `git__comit`"),
        (
            MCP + HTTP.replace("tools.t", "tools.git__t"),
            "tools.git__t: Names that start with git__",
        ),
        (
            "[prices.m]\ninput = -1\noutput = 1",
            "prices.m.input: It must be greater than or equal to 0.",
        ),
        ('[budgets]\nrun_usd = "2,50"', "budgets.run_usd: Write a number, with a point"),
        (
            HOOK + 'events = ["run.end"]',
            "notifications.webhooks[1].events[1]: It must be 'call.pending'",
        ),
        (HOOK.replace("whsec_", ""), "notifications.webhooks[1]: `secret` must be whsec_"),
        ('[checkpoints]\nwebhook = "a.example"', "checkpoints.webhook: Write the URL as https://"),
    ],
    ids=lambda value: value.split(":")[0] if ": " in value else "",
)
def test_a_mistake_is_reported_once_with_its_key_and_fix(configure, more, message):
    [found] = mistakes(configure, BASE + more)
    assert found.startswith(message)


@pytest.mark.parametrize(
    ("modules", "source", "message"),
    [
        ("biling", BILLING, "neither installed nor beside this file. Did you mean `billing`?"),
        ("billing.py", BILLING, 'as in "billing"'),
        ("lib/billing.py", BILLING, 'as in "lib.billing"'),
        ("billing", "import no_such_library", "imports no_such_library, which is not installed"),
        ("billing", "x = 1\n1 / 0", "billing.py, line 2. ZeroDivisionError"),
        ("billing", "def refund(): ...", "has no @tool function"),
        ("billing", BILLING.replace('"""Refund it."""', ""), "billing.refund: Add a docstring"),
        (
            "billing",
            BILLING.replace("@tool", "@tool(rsk='read')"),
            "rsk: Unknown key. Did you mean `risk`?",
        ),
        ("billing", BILLING.replace("@tool", "@tool('read')"), "takes keywords only"),
    ],
)
def test_a_module_that_cannot_be_used_is_reported_once(configure, modules, source, message):
    [found] = mistakes(configure, BASE.replace("billing", modules), source)
    assert message in found


def test_every_mistake_is_reported_at_once_as_the_manual_shows(configure):
    rule = '[[rules]]\nname = "r"\ntool = "transfer_dana"\naprovals = 2\nwhen = "args.jumla > 1"'
    found = mistakes(configure, f'modules = ["tools_app.shop"]\n{rule}')
    shown = example("configuration.md", "Checking and activating", "text").splitlines()[1:]
    assert [f"agentdash.toml: {line}" for line in found] == shown


@pytest.mark.parametrize("tool", ["git__*", "*", "git__commit", "git__orders.get"])
def test_a_rule_may_cover_a_whole_server_or_a_tool_that_allow_spells_out(configure, tool):
    server = MCP.replace('"*"', '"*", "commit", "orders.get"')
    [rule] = configure(server + RULE.replace("refund", tool)).rules
    assert rule.covers("git__commit") or rule.tool.startswith("git__orders_get_")
