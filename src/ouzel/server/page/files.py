"""The page's files, which hold no secret, and the policy that a browser runs them under."""

from functools import cache
from pathlib import Path

from starlette.requests import Request as HttpRequest
from starlette.responses import Response

# Not from `mimetypes`, which on Windows takes the registry's word for what a script is.
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' blob:",  # a blob is an image that the user has attached
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types markdown",  # so that no code but markdown.js can turn a string into HTML
)
_HEADERS = {
    "Cache-Control": "no-cache",  # old scripts must not meet a newer server
    "Content-Security-Policy": "; ".join(_POLICY),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",  # or a link in an answer would be looked up unclicked
}

_read_once = cache(Path.read_bytes)


@cache
def page_files() -> dict[str, Path]:
    """The static files, by the path of their URL."""
    folder = Path(__file__).parent / "static"
    files = (file for file in folder.rglob("*") if file.suffix in _TYPES)
    paths = {f"/page/{file.relative_to(folder).as_posix()}": file for file in files}
    paths["/"] = paths.pop("/page/index.html")
    return paths


async def send_file(http: HttpRequest) -> Response:
    file = page_files()[http.scope["path"]]
    return Response(_read_once(file), headers=_HEADERS, media_type=_TYPES[file.suffix])
