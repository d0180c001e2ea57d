"""One schema for the files of a Parquet table, with their pandas index and Hive partitions."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from dfcm.io.errors import reading
from dfcm.io.files import File
from dfcm.io.source import Reason

_UNNAMED_INDEX = "__index_level_0__"
_WHOLE = re.compile("0|-?[1-9][0-9]{0,17}")


class RangeIndex(NamedTuple):
    """An index that pandas stores as a rule, with no column."""

    name: str
    start: int
    step: int


def range_index(schema: pa.Schema) -> RangeIndex | None:
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict):
            return RangeIndex(str(index["name"] or _UNNAMED_INDEX), index["start"], index["step"])
    return None


def _index_columns(schema: pa.Schema) -> list[str]:
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in index if isinstance(name, str)]


def joint_schema(schemas: Mapping[File, pa.Schema]) -> tuple[pa.Schema, dict[str, str]]:
    """The schema that holds every file's rows, and what its fields are where they are labels."""
    index = {name for schema in schemas.values() for name in _index_columns(schema)}
    (first, first_schema), *others = schemas.items()
    for file, schema in others:
        if set(schema.names) - index != set(first_schema.names) - index:
            raise ValueError(f"{file} does not have the columns of {first}")
    # The metadata comes from the first schema, and must name the index.
    ordered = sorted(schemas.values(), key=lambda schema: -len(_index_columns(schema)))
    plain = {f.name for schema in ordered for f in schema if not pa.types.is_dictionary(f.type)}
    with reading(first.parent if others else first):
        decoded = [_decoded(schema, plain) for schema in ordered]
        joint = _with_named_range(pa.unify_schemas(decoded, promote_options="permissive"))
    labels: dict[str, str] = dict.fromkeys(index | set(_index_columns(joint)), Reason.ROW_NAMES)
    partitions = [dict(file.partition) for file in schemas]
    for key in dict.fromkeys(key for partition in partitions for key in partition):
        if key not in joint.names:
            labels[key] = Reason.PARTITION
            joint = joint.append(pa.field(key, _type_of([p.get(key) for p in partitions])))
    return joint, labels


def _decoded(schema: pa.Schema, names: Collection[str]) -> pa.Schema:
    """A column that is categorical in only some files is plain in the whole."""
    fields = [
        f.with_type(f.type.value_type) if f.name in names and pa.types.is_dictionary(f.type) else f
        for f in schema
    ]
    return pa.schema(fields, schema.metadata)


def _with_named_range(schema: pa.Schema) -> pa.Schema:
    """Make a column of an index such as id = 1, 2, ..., whose rule would not survive division."""
    index = range_index(schema)
    if index is None or index.name in (_UNNAMED_INDEX, *schema.names):
        return schema
    described = schema.pandas_metadata | {"index_columns": [index.name]}
    described["columns"].append(
        dict.fromkeys(("name", "field_name"), index.name)
        | {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    )
    metadata = schema.metadata | {b"pandas": json.dumps(described)}
    return schema.append(pa.field(index.name, pa.int64())).with_metadata(metadata)


def _type_of(texts: list[str | None]) -> pa.DataType:
    """Numbers where they read back the same. Arrow's own guess would make 1234 of 01234."""
    fractions = [text for text in texts if text is not None and not _WHOLE.fullmatch(text)]
    if not fractions:
        return pa.int64()
    with suppress(ValueError):
        if all("." in text and str(float(text)) == text for text in fractions):
            return pa.float64()
    return pa.string()


def is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def is_vector(kind: pa.DataType) -> bool:
    """Whether a column holds lists of numbers, as embeddings are stored."""
    kind = getattr(kind, "storage_type", kind)
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and is_number(kind.value_type)
