"""What the libraries of the formats raise, as one line that names the file and the cause."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from dfcm.io.files import File


def require(module: str, extra: str) -> Any:
    """Import the library of an extra."""
    try:
        return import_module(module)
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == module:
            advice = f"run pip install {module.replace('_', '-')}"
            raise ImportError(f"this file needs the extra dfcm[{extra}]: {advice}") from error
        raise ImportError(f"{module} is installed but does not load: {error}") from error


@contextmanager
def reading(file: File | Path) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except UnicodeError as error:
        raise ValueError(
            f"{file} is not {getattr(error, 'encoding', 'valid')} text; "
            "name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        if not file.exists():  # some libraries hide that
            raise FileNotFoundError(errno.ENOENT, "No such file", str(file)) from error
        raise ValueError(f"cannot read {file}: {error}") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """The system names no file when a write fails."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.EFBIG, errno.ENOSPC, errno.EDQUOT) and not error.filename:
            error.filename, error.strerror = str(path), os.strerror(error.errno)
        raise
