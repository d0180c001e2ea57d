"""Files in, results out: tables, arrays and images, read and written in parts."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dfcm.io.dataset import Dataset
from dfcm.io.files import Places
from dfcm.io.results import Written, write_centers, write_memberships
from dfcm.io.scaling import prepare
from dfcm.io.source import ReadOptions

__all__ = [
    "Dataset",
    "ReadOptions",
    "Written",
    "prepare",
    "read",
    "write_centers",
    "write_memberships",
]


def read(
    data: Places,
    *,
    columns: Sequence[str | int] = (),
    exclude: Sequence[str | int] = (),
    categorical: Sequence[str | int] = (),
    replicates: bool | Sequence[str] = False,
    model: Any = None,
    scratch: Path | None = None,
    verbose: bool = False,
    **options: Any,
) -> Dataset:
    """Read a file, folder, glob or URL, on the active Dask client or else on threads.

    In a list of them, tables follow one another, and images on one grid are bands.

    Parameters
    ----------
    data : path, URL, or a list of them
        Tables, an array or images.
    columns, exclude : sequence of str or int
        Columns to use and to leave out, by name or by number from 1. By default the features
        are the numeric columns, without row identifiers. A column of text that is named in
        `columns` is a category, and one of dates is a time.
    categorical : sequence of str or int
        Columns of codes, which join the features as categories.
    replicates : bool or sequence of str
        Average groups of columns, each given as "name=column,column". True finds them by name.
    model : fitted estimator, optional
        Read the features that it was fitted on, matched by name, and encode them as it did.
    scratch : path, optional
        Where compressed text, workbooks and large photographs are unpacked. Workers must see it.
    verbose : bool
        Show progress bars on standard error.
    **options
        Those of `ReadOptions`, such as `delimiter` and `mask`.

    Returns
    -------
    Dataset
        The features, with notes on what was used and what was left out.

    Examples
    --------
    >>> from pathlib import Path
    >>> from dfcm import io
    >>> size = Path("people.csv").write_text("name;age;pay\\nAda;36;1,5\\nBo;52;2,25\\n")
    >>> data = io.read("people.csv")
    >>> data.features, data.to_numpy().tolist()
    (['age', 'pay'], [[36.0, 1.5], [52.0, 2.25]])
    """
    reading = ReadOptions(**options)
    return Dataset(
        data, reading, columns, exclude, model, scratch, verbose, categorical, replicates
    )
