"""Static files, served from where they are installed, under URLs that change with their content."""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from django.conf import settings
from django.contrib.staticfiles import finders
from django.core.files.storage import FileSystemStorage
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from servestatic import ServeStatic


class VersionedStorage(FileSystemStorage):
    def url(self, name: str | None) -> str:
        assert name is not None
        return f"{settings.STATIC_URL}{quote(name)}?v={_version(name)}"


class AssetMiddleware:
    """ServeStatic's own middleware is async only, which would cost every request a thread hop."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response
        self.files = ServeStatic(None, autorefresh=True, max_age=None, allow_all_origins=False)
        for finder in reversed(list(finders.get_finders())):
            for storage in getattr(finder, "storages", {}).values():
                self.files.add_files(storage.location, settings.STATIC_URL)

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        path = request.path_info
        if not path.startswith(settings.STATIC_URL):
            return self.get_response(request)
        if (file := self.files.find_file(path)) is None:
            return HttpResponse(status=404)
        found = file.get_response(request.method or "GET", request.META)
        # The response reads the file and closes it.
        response = HttpResponse(found.file or b"", status=found.status, headers=found.headers)
        current = request.GET.get("v") == _version(path.removeprefix(settings.STATIC_URL))
        response["Cache-Control"] = "public, max-age=31536000, immutable" if current else "no-cache"
        return response


@lru_cache(maxsize=256)
def _version(name: str) -> str:
    path = finders.find(name)
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12] if path else ""
