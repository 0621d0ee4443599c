"""Every setting, read from AGENTDASH_* variables."""

from pathlib import Path

import environ

from agentdash import home

env = environ.Env()

PACKAGE_DIR = Path(__file__).parent
# A wheel carries templates and static files inside the package; a checkout keeps them beside it.
ASSET_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent

HOME = home.directory()
CONFIG_FILE = env.path("AGENTDASH_CONFIG")() if env.str("AGENTDASH_CONFIG", "") else None
PUBLIC_URL = env.str("AGENTDASH_PUBLIC_URL", "").rstrip("/") or home.local_url()
REDIS_URL = env.str("AGENTDASH_REDIS_URL", "") or home.private_redis_url()
SECRET_KEY = home.secret_key()
DEMO_MODEL = "agentdash.local.demo.serve"

DATABASES = {
    "default": env.db_url_config(
        env.str("AGENTDASH_DATABASE_URL", "") or home.private_database_url()
    )
}
DATABASES["default"].setdefault("OPTIONS", {}).update(
    pool={"min_size": 1, "max_size": 16, "timeout": 20},
    server_side_binding=True,
    prepare_threshold=2,
)

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.postgres",
    "pgtrigger",
    "agentdash.audit",
    "agentdash.accounts",
    "agentdash.config",
    "agentdash.calls",
    "agentdash.chat",
    "agentdash.oversight",
    "agentdash.notify",
    "agentdash.web",
    "agentdash.api",
    "agentdash.local",
]
AUTH_USER_MODEL = "accounts.User"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_TZ = True
