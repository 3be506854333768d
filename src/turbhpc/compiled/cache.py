"""numba's compiler, with a cache that any number of ranks on any mix of nodes can share.

numba's own cache numbers its files through an index, so ranks that compile at once can leave an
entry pointing at code for another signature or processor. It also fails if no folder is writable,
and misses changes to a kernel's helpers in other files. Here a file's name is the digest of all
that its code depends on, it appears whole or not at all, and any failure only costs a compilation.
"""

import functools
import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, runtime, serialize

_PACKAGE = Path(__file__).parents[1]
_DIGEST_BYTES = hashlib.sha256().digest_size


def cached(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` for a kernel that Python calls. Kernels never start threads."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(error_model="numpy", **options)(function)
        dispatcher._cache = _Cache(function)
        return dispatcher

    return decorate


def folders() -> list[Path]:
    """All are read, and the first that can be is written. None is shared between users."""
    found = [Path(numba.config.CACHE_DIR, "turbhpc")] if numba.config.CACHE_DIR else []
    found.append(_PACKAGE / "compiled" / "__pycache__")
    with suppress(RuntimeError):  # A container's user may have no home.
        found.append(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "turbhpc"))
    return found


@functools.cache
def _source_digest(module: str) -> bytes:
    """Of a module's text, and of the modules that it takes compiled helpers from."""
    text = Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")
    digest = hashlib.sha256(text.encode())
    if re.search(r"^(import|from) (numba|turbhpc\.(compiled|regression))", text, re.MULTILINE):
        for imported in re.findall(r"^from (turbhpc[\w.]+) import", text, re.MULTILINE):
            digest.update(_source_digest(imported))
    return digest.digest()


class _Cache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # Now, since the file may have been upgraded by the time that the kernel is first called.
        self._sources: bytes | None = None
        with suppress(OSError, ValueError):  # An install may lack its sources.
            self._sources = _source_digest(function.__module__)

    def _name(self, signature: Any, codegen: Any) -> str:
        versions = sys.version, numba.__version__, llvmlite.__version__
        settings = numba.config.BOUNDSCHECK, int(numba.config.OPT)
        key = repr((self._sources, str(signature), codegen.magic_tuple(), versions, settings))
        return f"{self._function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._name(signature, context.codegen())
        for folder in folders():
            with suppress(Exception):
                content = (folder / name).read_bytes()
                digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
                if hashlib.sha256(code).digest() == digest:
                    # Running code needs only this. numba would also load its whole compiler.
                    runtime.rtsys.initialize(context)
                    return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._sources is None or result.library.has_dynamic_globals:
            return
        name, code = self._name(signature, result.codegen), serialize.dumps(result._reduce())
        for folder in folders():
            partial = folder / f"{name}.{uuid.uuid4().hex}"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(hashlib.sha256(code).digest() + code)
                partial.replace(folder / name)
                return
            except OSError:
                with suppress(OSError):
                    partial.unlink()
