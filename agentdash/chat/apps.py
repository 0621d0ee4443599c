from django.apps import AppConfig


class ChatConfig(AppConfig):
    name = "agentdash.chat"

    def ready(self) -> None:
        from agentdash.calls import locks
        from agentdash.chat import runs

        locks.runs = runs
