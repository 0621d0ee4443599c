from tests.tools_app.fixtures import *  # noqa: F403
