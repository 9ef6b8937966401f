"""The decorators that compile loops with numba, and the directory of their disk cache.

numba invalidates a cached kernel when its own file changes, but not when a function that it calls
in another file does. So the directory is named after a digest of `kernels` and `methods`, the only
packages whose functions a kernel may call from another file.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs
from numba.extending import register_jitable


def get_cache_directory() -> Path:
    root = Path(__file__).parents[1]
    sources = sorted([*root.glob("kernels/*.py"), *root.glob("methods/*.py")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    base = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("rensou") / "kernels"
    return Path(base, digest[:16])


numba.config.CACHE_DIR = str(get_cache_directory())


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` at its first call and cache it on disk. It runs without the GIL.

    In a hot loop, convert an index to an unsigned type to skip numba's test for negative values.
    """
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def jitable[F: Callable[..., Any]](function: F) -> F:
    """Let kernels call `function`. A call from Python runs it uncompiled."""
    return cast(F, register_jitable(error_model="numpy")(function))
