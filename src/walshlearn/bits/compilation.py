"""The on-disk cache of compiled kernels, and the notice that is printed on a cache miss."""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

_JIT_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

if numba.config.DISABLE_JIT:
    raise ImportError("walshlearn's kernels must be compiled: unset NUMBA_DISABLE_JIT")


class _LoadingContext:
    """A view of Numba's target context that prepares only what cached machine code needs."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def refresh(self) -> None:
        """Initialize the allocator. The context would import all of Numba, and `scipy.linalg`."""
        rtsys.initialize(self._context)


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        return super().load_overload(signature, _LoadingContext(context))


def compile_with_cache(function: Callable[..., Any], **options: bool) -> Any:
    """Return a Numba dispatcher for `function` that caches its machine code if it can.

    Numba caches beside the source, or else under the user's home directory. If neither is writable,
    the cache is a private temporary directory.
    """
    dispatcher = numba.njit(**_JIT_OPTIONS, **options)(function)
    try:
        dispatcher._cache = _KernelCache(function)
    except RuntimeError:
        if cache_directory := _create_private_directory():
            numba.config.CACHE_DIR = cache_directory
            dispatcher._cache = _KernelCache(function)
    return dispatcher


def _create_private_directory() -> str | None:
    """Return a temporary directory that only this user can access, or None on failure.

    Write access to a cache allows code execution, so another user's directory is rejected.
    """
    with suppress(OSError, AttributeError):
        cache_directory = Path(tempfile.gettempdir(), f"walshlearn-{os.getuid()}")
        cache_directory.mkdir(0o700, exist_ok=True)
        if (status := cache_directory.lstat()).st_uid == os.getuid() and not status.st_mode & 0o077:
            return str(cache_directory)
    return None


@cache
def _print_compilation_notice() -> None:
    """Print the notice to stderr, once in each process."""
    if sys.stderr:
        print("walshlearn is compiling kernels. Later runs will find them ready.", file=sys.stderr)


class _CompilationListener(event.Listener):  # type: ignore[misc]
    def on_start(self, compile_event: Any) -> None:
        if (compile_event.data["dispatcher"].py_func.__module__ or "").startswith("walshlearn."):
            _print_compilation_notice()

    def on_end(self, _: Any) -> None:
        """Do nothing. The base class requires this method."""


event.register("numba:compile", _CompilationListener())
