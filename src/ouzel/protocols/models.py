"""The list of models, with the fields of both OpenAI and Anthropic, which share its route."""

from collections.abc import Sequence
from datetime import UTC, datetime

from ouzel.protocols.encoding import Json


def model_list(names: Sequence[str], created: int) -> Json:
    entries = [model_entry(name, created) for name in names]
    page = {"has_more": False, "first_id": names[0], "last_id": names[-1]}
    return {"object": "list", "data": entries, **page}


def model_entry(name: str, created: int) -> Json:
    return {
        "id": name,
        "object": "model",
        "created": created,
        "owned_by": "ouzel",
        "type": "model",
        "display_name": name,
        "created_at": datetime.fromtimestamp(created, UTC).isoformat(),
        "lifecycle": "active",
    }
