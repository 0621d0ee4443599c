import pytest
from django.conf import settings

pytest.register_assert_rewrite("tests.harness.cast", "tests.harness.model")

pytest_plugins = [
    "tests.harness.browser",
    "tests.harness.cast",
    "tests.harness.database",
    "tests.harness.desk",
    "tests.harness.model",
    "tests.harness.stack",
]


def pytest_configure():
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
