"""What a proxy, an orchestrator or Prometheus asks. None of it reads the Host header."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from agentdash.web.access import public


@public
@require_safe
@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    """Touch nothing: restarting this process would not bring a database back."""
    return JsonResponse({"status": "ok"})
