from django.urls import include, path

from agentdash.web import shell

urlpatterns = [
    path("", shell.home, name="home"),
    path("shell/count/", shell.approval_count, name="approval_count"),
    path("shell/banners/", shell.banners, name="banners"),
    path("", include("agentdash.web.chat.urls")),
    path("", include("agentdash.web.approvals.urls")),
    path("", include("agentdash.web.history.urls")),
    path("", include("agentdash.web.status.urls")),
    path("", include("agentdash.web.accounts.urls")),
]
