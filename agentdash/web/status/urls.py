from django.urls import path

from agentdash.web.status import probes

urlpatterns = [
    path("healthz", probes.healthz, name="healthz"),
]
