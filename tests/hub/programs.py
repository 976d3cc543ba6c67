"""The folders that other programs leave behind."""

import hashlib
import json


def put(path, data=b"x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def put_ollama(root, name, data, kinds=("model",)):
    """`name` is the manifest's path, or just its last two parts. Return the blob."""
    digest = hashlib.sha256(data).hexdigest()
    layers = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}"}
        for kind in ("license", *kinds)
    ]
    place = name if name.count("/") > 1 else f"registry.ollama.ai/library/{name}"
    put(root / "manifests" / place, json.dumps({"layers": layers}).encode())
    return put(root / "blobs" / f"sha256-{digest}", data)
