import os
import subprocess
import sys

import pytest
from django.core.management import get_commands

from agentdash.cli import COMMANDS
from tests.harness.stack import AGENTDASH, REPOSITORY


@pytest.fixture
def agentdash(tmp_path):
    def run(*arguments, program=AGENTDASH, **env):
        env = (
            os.environ
            | {"AGENTDASH_HOME": str(tmp_path / "home"), "PYTHONPATH": str(REPOSITORY)}
            | env
        )
        result = subprocess.run(
            [*program, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert not (tmp_path / "home" / "postgres").exists(), "it started a server"
        return result

    return run


def sentence(result):
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    return line


def test_help_lists_our_commands_without_loading_django(agentdash):
    result = agentdash("--help", program=[sys.executable, "-Ximporttime", REPOSITORY / "manage.py"])
    listed = [line.split()[0] for line in result.stdout.splitlines() if line.startswith("  ")]
    assert listed == list(COMMANDS)
    assert "django" not in result.stderr


def test_the_listed_commands_are_exactly_ours():
    ours = {name for name, app in get_commands().items() if app.startswith("agentdash.")}
    assert ours == set(COMMANDS)


def test_the_manual_covers_every_command():
    page = (REPOSITORY / "docs" / "commands.md").read_text()
    assert [name for name in COMMANDS if f"`agentdash {name}" not in page] == []


def test_a_mistyped_command_gets_a_suggestion(agentdash):
    assert sentence(agentdash("wroker")) == "There is no command 'wroker': did you mean worker?"


@pytest.mark.parametrize("command", ["migrate", "web", "worker"])
def test_the_production_commands_refuse_the_sample_configuration(agentdash, command):
    assert "needs a configuration file" in sentence(agentdash(command))


def test_a_mistake_in_the_configuration_stops_up_before_anything_starts(agentdash):
    assert "missing.toml" in sentence(agentdash("up", "--port=0", AGENTDASH_CONFIG="missing.toml"))


def test_an_unreachable_database_is_one_sentence_without_its_password(agentdash, tmp_path):
    url = f"postgresql://someone:hunter2@/db?host={tmp_path}"
    line = sentence(agentdash("token", "add", "olga", AGENTDASH_DATABASE_URL=url))
    assert line.startswith("Cannot use the database (")
    assert "hunter2" not in line


def test_verifying_a_bundle_needs_no_database(agentdash):
    assert "bundle.jsonl: No such file" in sentence(agentdash("audit", "verify", "bundle.jsonl"))
