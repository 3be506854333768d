"""Plain data with arrays in it, as bytes. Reading them runs no code, as a pickle could."""

import io
import json
from typing import Any

import numpy as np


def pack(tree: Any) -> bytes:
    """One line of JSON, then the arrays that it refers to, each in NumPy's format."""
    arrays: list[np.ndarray] = []

    def plain(node: Any) -> Any:
        if isinstance(node, np.ndarray):
            arrays.append(node)
            return {"array": None}
        if isinstance(node, dict):
            return {"dict": [[plain(key), plain(value)] for key, value in node.items()]}
        if isinstance(node, tuple):
            return {"tuple": [*map(plain, node)]}
        if isinstance(node, list):
            return [*map(plain, node)]
        return node.item() if isinstance(node, np.generic) else node

    buffer = io.BytesIO()
    buffer.write(json.dumps(plain(tree)).encode() + b"\n")
    for array in arrays:
        np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def unpack(content: bytes) -> Any:
    """Named tuples come back as plain ones."""
    buffer = io.BytesIO(content)

    def rebuilt(node: dict[str, Any]) -> Any:
        if "array" in node:
            return np.load(buffer, allow_pickle=False)
        return dict(node["dict"]) if "dict" in node else tuple(node["tuple"])

    return json.loads(buffer.readline(), object_hook=rebuilt)
