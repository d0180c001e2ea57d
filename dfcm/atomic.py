"""Writing a local file so that a reader sees either the old one or the whole new one."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

# A `Path` has already lost the second slash. A single letter is a Windows drive.
_URL = re.compile(r"[A-Za-z][\w+.:-]+:/")
_SECRETS = re.compile(r"(\w://?)(?:[^/\s]*@)?([^\s?]*)(?:\?[^\s'\"]*)?")


def without_secrets(text: str) -> str:
    """The text without the passwords and queries of its URLs, as messages end up in reports."""
    return _SECRETS.sub(r"\1\2", text)


def local_path(path: str | os.PathLike[str]) -> Path:
    """The path with `~` expanded. A URL is refused: `Path` would take its scheme for a folder."""
    if _URL.match(str(path)):
        raise ValueError(
            f"{without_secrets(str(path))} is a URL; give a path on a local or mounted file system."
        )
    return Path(os.path.expanduser(path))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary sibling of `path`, and rename it over `path` if the block succeeds."""
    target = local_path(path)
    draft = target.with_name(f".{uuid4().hex[:8]}.{target.name}")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
