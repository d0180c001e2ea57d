"""The names that type annotations give to arrays."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # rows in memory: a NumPy array or a SciPy CSR matrix
