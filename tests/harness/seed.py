"""Runs inside a stack: adds the accounts in argv[1] and prints a token and a session for each."""

import json
import os
import sys

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "agentdash.settings"
django.setup()

from agentdash.accounts.models import User  # noqa: E402
from agentdash.accounts.tokens import create_token  # noqa: E402
from tests.harness.cast import create_user, session_key  # noqa: E402

credentials = {}
for name, fields in json.loads(sys.argv[1]).items():
    user = User.objects.filter(username=name).first() or create_user(name, **fields)
    credentials[name] = [create_token(user.pk, actor=None), session_key(user)]
print(json.dumps(credentials))
