"""Finds or downloads external programs that Rensou runs but does not include."""

import asyncio
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from rensou.errors import RensouError


def find_redis_server() -> Path:
    return find_program(["valkey-server", "redis-server"], "valkey-server")


def find_program(names: Sequence[str], package: str) -> Path:
    """Return the first of `names` on PATH, or else from conda-forge's `package`."""
    return _find_first_executable(names, None) or fetch_program(names, package)


def fetch_program(names: Sequence[str], package: str) -> Path:
    """Return the first of `names` in conda-forge's `package`, fetched once. PATH is ignored."""
    directory = user_cache_path("rensou") / "programs" / package
    try:
        _install_if_missing(package, directory)
    # py-rattler's errors share no base class.
    except Exception as error:
        cause = " ".join(str(error).split())
        raise RensouError(
            f"{' or '.join(names)} is not on PATH, and {package} could not be fetched from "
            f"conda-forge ({cause}); install it with your package manager"
        ) from error
    if program := _find_first_executable(names, directory / "bin"):
        return program
    raise RensouError(f"{' or '.join(names)} is neither on PATH nor in {directory / 'bin'}")


def _find_first_executable(names: Sequence[str], directory: Path | None) -> Path | None:
    paths = (shutil.which(name, path=directory) for name in names)
    return next((Path(path) for path in paths if path), None)


def _install_if_missing(package: str, directory: Path) -> None:
    # Installed files embed their absolute path, so `directory` cannot be built elsewhere and
    # renamed. A marker file, written last, shows that the installation was not interrupted.
    completion_marker = directory / ".complete"
    if completion_marker.exists():
        return
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.parent / ".lock", preserve_lock_file=True):
        if completion_marker.exists():
            return
        print(f"Fetching {package} from conda-forge into {directory} (once).", file=sys.stderr)
        shutil.rmtree(directory, ignore_errors=True)
        asyncio.run(_install_package(package, directory))
        completion_marker.touch()


async def _install_package(package: str, directory: Path) -> None:
    import rattler

    download_directory = directory.parent / ".downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [package],
        gateway=rattler.Gateway(cache_dir=download_directory / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, directory, cache_dir=download_directory / "packages", show_progress=False
    )
