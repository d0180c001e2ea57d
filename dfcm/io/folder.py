"""An output folder in which a run replaces only dfcm's own results, and only when it succeeds."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import locket

from dfcm.atomic import replacing


class OutputFolder:
    """Results are written to `drafts`, and moved into the folder together by `publish`."""

    def __init__(self, path: Path, inputs: Iterable[Path]) -> None:
        self.path = path
        self.own = path / ".dfcm"
        self.drafts = self.own / "drafts"
        self.checkpoint = self.own / "checkpoint"
        self._record = self.own / "written.json"
        self._inputs = {
            place for file in inputs for place in (file.resolve(), *file.resolve().parents)
        }

    def check(self, names: Iterable[str]) -> None:
        """Refuse to go on if writing these would destroy anything but an earlier result."""
        written = self._written()
        for name in names:
            path = self.path / name
            if path.resolve() in self._inputs:
                raise FileExistsError(f"{path} is an input of this run; choose another folder (-o)")
            if os.path.lexists(path) and _fingerprint(path) not in written.get(name, ()):
                raise FileExistsError(
                    f"{path} is not as dfcm wrote it; move it or choose another folder (-o)"
                )

    def publish(self, names: Sequence[str], *, retire_others: bool) -> None:
        """Move drafts into place. With `retire_others`, results that they outdate are removed."""
        self.check(names)
        written = self._written()
        outdated = []
        for name in written.keys() - {*names} if retire_others else ():
            with suppress(FileExistsError):
                self.check([name])
                outdated.append(name)
        new = {name: [_fingerprint(self.drafts / name)] for name in names}
        # Both versions are on record during the moves, in case the process is killed.
        self._note(written | {name: new[name] + written.get(name, []) for name in names})
        with _uninterrupted():
            for name in (*outdated, *names):
                if os.path.lexists(self.path / name):
                    (self.path / name).replace(self.drafts / f"old-{name}")
                if name in new:
                    (self.drafts / name).replace(self.path / name)

    def _written(self) -> dict[str, list[str]]:
        with suppress(FileNotFoundError, ValueError):
            record = json.loads(self._record.read_bytes())
            return {name: marks[:2] for name, marks in record.items() if name == Path(name).name}
        return {}

    def _note(self, written: dict[str, list[str]]) -> None:
        with replacing(self._record) as draft:
            draft.write_text(json.dumps(written, indent=1))


@contextmanager
def output_folder(path: str | os.PathLike[str], inputs: Iterable[Path]) -> Iterator[OutputFolder]:
    """Hold the folder for one run, and clear away that run's drafts however it ends."""
    folder = OutputFolder(Path(path).absolute(), inputs)
    is_new = not folder.path.exists()
    folder.own.mkdir(parents=True, exist_ok=True)
    lock = locket.lock_file(folder.own / "lock", timeout=0)
    try:
        lock.acquire()
    except locket.LockError:
        raise OSError(f"another run is writing to {path}") from None
    try:
        shutil.rmtree(folder.drafts, ignore_errors=True)
        folder.drafts.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder.drafts, ignore_errors=True)
        lock.release()
        if os.listdir(folder.own) == ["lock"]:
            shutil.rmtree(folder.own)
            if is_new and not os.listdir(folder.path):
                folder.path.rmdir()


def _fingerprint(path: Path) -> str:
    """Survives a copy of the folder, and changes with an edit: sizes, and each file's two ends."""
    digest = hashlib.sha256()
    ends = 1 << (12 if path.is_dir() else 24)
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            size = file.stat().st_size
            with file.open("rb") as stream:
                digest.update(f"{file.relative_to(path)} {size}".encode() + stream.read(ends))
                stream.seek(max(size - ends, ends))
                digest.update(stream.read())
    return digest.hexdigest()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
