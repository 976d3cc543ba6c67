"""What to tell a client that asks for a route which the server lacks."""

import re
from collections.abc import Collection

from ouzel.errors import quote

_BASE_URL = "the base URL ends in /v1 for OpenAI's clients, and without it for Anthropic's"

# Paths that other servers have, without any /v1 -> why this one lacks them, and what to do.
_ELSEWHERE = {
    r"/(api/)?(embed|embeddings?|rerank|reranking)": (
        "Ouzel has no embeddings or reranking, so use another server for them"
    ),
    r"/api/(chat|generate|tags|show|ps|pull|version)": (
        "Ouzel does not have Ollama's API, so set the client to OpenAI's, at /v1"
    ),
    r"/(messages/)?batches.*": "answer a file of requests with `ouzel batch`",
    r"/(responses|conversations)/.+|/conversations|/files.*": "the server stores nothing",
    r"/completion|/infill": "use /v1/completions, which takes a suffix too",
}


def explain_missing(path: str, routes: Collection[str]) -> str:
    """The base URL is blamed only if another would make this one of the `routes`."""
    bare = re.sub(r"\A(/+v1)*/+", "/", path).rstrip("/")
    meant = next((route for route in (f"/v1{bare}", bare) if route in routes), None)
    if meant is None:
        known = (why for pattern, why in _ELSEWHERE.items() if re.fullmatch(pattern, bare))
        remedy = next(known, f"this server has {', '.join(routes)}")
    elif meant.startswith("/v1/") and meant != path.rstrip("/"):
        remedy = _BASE_URL
    else:
        remedy = f"use {meant}"
    return f"there is no route {quote(path)}; {remedy}"
