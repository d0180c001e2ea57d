"""Compiled code on disk. It only saves time, so whatever is wrong with it, numba compiles again."""

import hashlib
import pickle
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

# numba checks only the file that holds a cached function, not the files of what it calls.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


class KernelCache(caching.FunctionCache):
    """numba's cache, with files of their own for each signature and CPU type, and a checksum.

    numba numbers all of a function's variants in one index, without a lock. Two processes that
    write at once can take the same number, and one's entry then leads to the other's code.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        variant, file = self._place(sig, target_context.codegen())
        with suppress(Exception):  # a damaged pickle can raise nearly anything
            checksum, code = file.load(variant)
            if checksum == _checksum(variant, code):
                return self._impl.rebuild(target_context, pickle.loads(code))
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        if not self._impl.check_cachable(data):
            return
        variant, file = self._place(sig, data.codegen)
        code = serialize.dumps(self._impl.reduce(data))
        with suppress(OSError):  # such as a full disk
            self._impl.locator.ensure_cache_path()
            file.flush()  # or `save` would first read the old index, which may be damaged
            file.save(variant, (_checksum(variant, code), code))

    def _place(self, sig: Any, codegen: Any) -> tuple[str, Any]:
        """A name for this variant of the function, and its files."""
        described = repr((sig, codegen.magic_tuple(), numba.__version__)).encode()
        variant = f"{self._impl.filename_base}.{hashlib.sha256(described).hexdigest()[:16]}"
        return variant, caching.IndexDataCacheFile(self.cache_path, variant, _SOURCES)


def _checksum(variant: str, code: bytes) -> bytes:
    return hashlib.sha256(f"{variant} {_SOURCES}".encode() + code).digest()
