from django.apps import AppConfig


class NotifyConfig(AppConfig):
    name = "agentdash.notify"

    def ready(self) -> None:
        from agentdash.audit.sealer import on_sealed
        from agentdash.notify.notices import note_events

        on_sealed(note_events)
