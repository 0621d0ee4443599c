from django.apps import AppConfig


class OversightConfig(AppConfig):
    name = "agentdash.oversight"

    def ready(self) -> None:
        from agentdash.audit.sealer import on_sealed
        from agentdash.oversight import erasure, indexing, tuning

        on_sealed(indexing.index_events)
        on_sealed(tuning.tally_decisions)
        erasure.on_erased(indexing.index_conversations)
