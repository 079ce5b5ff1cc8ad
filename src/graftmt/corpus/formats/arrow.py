"""Parquet files, and the Arrow batches that `datasets` holds."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, product
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from graftmt.corpus.formats.records import table_of_records
from graftmt.corpus.formats.rows import Table
from graftmt.corpus.packing import check_unpacked_size, unpacked_limit
from graftmt.errors import UserError

BATCH_ROWS = 1000
_BYTES_A_VALUE = 32
"""What Python takes to hold even a number."""


def table_of_batches(name: str, batches: Iterable[pa.RecordBatch | pa.Table]) -> Table:
    records = (record for batch in batches for record in batch.to_pylist(maps_as_pydicts="lossy"))
    return table_of_records(name, enumerate(records, 1))


def read_parquet(file: BinaryIO, name: str, packed_bytes: int) -> Table:
    return table_of_batches(name, _batches(file, name, packed_bytes))


def _batches(file: BinaryIO, name: str, packed_bytes: int) -> Iterator[Any]:
    try:
        parquet = pq.ParquetFile(file)
        for held in accumulate(_foreseen_bytes(file, parquet)):
            check_unpacked_size(name, packed_bytes, held)
        # All that is known of such a value is that it is no longer than its chunk.
        sizes = [
            chunk.total_uncompressed_size for _, column, chunk in _chunks(parquet) if _hides_repeats(column, chunk)
        ]
        rows = min(BATCH_ROWS, unpacked_limit(packed_bytes) // max([1, *sizes]))
        held = 0
        for batch in parquet.iter_batches(rows):
            held += batch.nbytes
            check_unpacked_size(name, packed_bytes, held)
            yield batch
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{name} is not a readable Parquet file ({error}). Copy or export it again.") from None


def _chunks(parquet: pq.ParquetFile) -> Iterator[tuple[int, Any, Any]]:
    for group, index in product(range(parquet.num_row_groups), range(parquet.metadata.num_columns)):
        yield group, parquet.schema.column(index), parquet.metadata.row_group(group).column(index)


def _hides_repeats(column: Any, chunk: Any) -> bool:
    """Whether Arrow cannot read the values without spelling each one out."""
    return "DELTA_BYTE_ARRAY" in chunk.encodings or column.logical_type.type == "JSON"


def _foreseen_bytes(file: BinaryIO, parquet: pq.ParquetFile) -> Iterator[int]:
    """Parquet stores a repeated value once, so its own sizes say little of what reading it takes."""
    for _, column, chunk in _chunks(parquet):
        yield chunk.total_uncompressed_size + chunk.num_values * max(column.length, _BYTES_A_VALUE)
    coded = pq.ParquetFile(file, read_dictionary=[column.path for column in parquet.schema])
    for group, column, chunk in _chunks(parquet):
        if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page and not _hides_repeats(column, chunk):
            for values in coded.read_row_group(group, [column.path]).columns:
                yield from map(_spelt_out_bytes, values.chunks)


def _spelt_out_bytes(array: pa.Array) -> int:
    """The size of an array's texts, with each repeat counted."""
    if pa.types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_spelt_out_bytes, array.flatten()))
    return _spelt_out_bytes(array.values) if pa.types.is_nested(array.type) else array.nbytes
