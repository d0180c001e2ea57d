"""An output folder in which a run replaces only dfcm's own results, and only when it succeeds."""

from __future__ import annotations

import errno
import hashlib
import json
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import locket

from dfcm.atomic import local_path, replacing
from dfcm.engine.executor import current_executor
from dfcm.io.errors import writing
from dfcm.notes import logger

# GDAL keeps a CRS, statistics, overviews and masks beside an image, and believes them.
_SIDECARS = (".aux.xml", ".aux", ".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr")
_ERDAS_SIDECARS = (".aux", ".rrd")  # these replace the image's suffix
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)


class OutputFolder:
    """Results are written to `drafts`, and moved into the folder together by `publish`."""

    def __init__(self, path: Path, inputs: Iterable[Path], fitting: bool) -> None:
        self.path = path
        self.own = path / ".dfcm"
        self.drafts = self.own / "drafts"
        self.checkpoint = self.own / "checkpoint"
        self._record = self.own / "written.json"
        self._fitting = fitting
        self._keeps_fit = not fitting and (path / "model.json").exists()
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
            if self._keeps_fit and os.path.lexists(path):
                raise FileExistsError(
                    f"{path} lies with the results of a fit, which predict does not replace; "
                    "choose another folder (-o)"
                )
            if os.path.lexists(path) and _fingerprint(path) not in written.get(name, ()):
                raise FileExistsError(
                    f"{path} is not as dfcm wrote it; move it or choose another folder (-o)"
                )

    def publish(self, names: Sequence[str]) -> None:
        """Move drafts into place. A fit also removes the results that they outdate."""
        self.check(names)
        written = self._written()
        outdated = []
        for name in written.keys() - set(names) if self._fitting else ():
            with suppress(FileExistsError):
                self.check([name])
                outdated.append(name)
        new = {name: [_fingerprint(self.drafts / name)] for name in names}
        # Both versions are on record during the moves, in case the process is killed.
        self._note(written | {name: new[name] + written.get(name, []) for name in names})
        with _uninterrupted():
            for name in with_sidecars([*outdated, *names]):
                if os.path.lexists(self.path / name):
                    (self.path / name).replace(self.drafts / f"old-{name}")
                if (self.drafts / name).exists():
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
def output_folder(
    path: str | os.PathLike[str], inputs: Iterable[Path], fitting: bool = True
) -> Iterator[OutputFolder]:
    """Hold the folder for one run, and clear away that run's drafts however it ends."""
    folder = OutputFolder(local_path(path).absolute(), inputs, fitting)
    is_new = not folder.path.exists()
    folder.own.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(folder), writing(folder.path):
            shutil.rmtree(folder.drafts, ignore_errors=True)
            folder.drafts.mkdir()
            for own in folder.own, folder.drafts:
                with suppress(PermissionError):  # a colleague made it
                    shutil.copymode(folder.path, own)
            try:
                yield folder
            except OSError as error:  # the drafts are about to go, so name the result instead
                if error.filename and Path(error.filename).parent == folder.drafts:
                    error.filename = str(folder.path / Path(error.filename).name)
                raise
            finally:
                shutil.rmtree(folder.drafts, ignore_errors=True)
    finally:
        if os.listdir(folder.own) == ["lock"]:
            shutil.rmtree(folder.own)
            if is_new and not os.listdir(folder.path):
                folder.path.rmdir()


@contextmanager
def _locked(folder: OutputFolder) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locket.lock_file(folder.own / "lock", timeout=0))
        except locket.LockError:
            raise OSError(f"another run is writing to {folder.path}") from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:  # Lustre and NFS are often mounted without locks
                raise
            logger.warning("%s has no file locks; let no other run write there.", folder.path)
        yield


def scratch_folder(parent: Path | None) -> TemporaryDirectory[str]:
    """A private folder. On a cluster, whose workers may be another user, as open as its parent."""
    folder = TemporaryDirectory(prefix=".dfcm-", dir=parent, ignore_cleanup_errors=True)
    if parent is not None and current_executor().remote:
        shutil.copymode(parent, folder.name)
    return folder


def with_sidecars(names: Sequence[str]) -> list[str]:
    """These results, and the files that belong to those that are images."""
    images = [name for name in names if name.endswith((".tif", ".png"))]
    erdas = dict.fromkeys(name[:-4] + ending for name in images for ending in _ERDAS_SIDECARS)
    return [*names, *(name + ending for name in images for ending in _SIDECARS), *erdas]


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
