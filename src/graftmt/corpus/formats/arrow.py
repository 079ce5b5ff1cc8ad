"""Parquet files, and the Arrow batches that `datasets` holds."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from graftmt.corpus.formats.records import table_of_records
from graftmt.corpus.formats.rows import Table
from graftmt.corpus.text import check_unpacked_size
from graftmt.errors import UserError

BATCH_ROWS = 1000


def table_of_batches(name: str, batches: Iterable[pa.RecordBatch | pa.Table]) -> Table:
    records = (record for batch in batches for record in batch.to_pylist(maps_as_pydicts="lossy"))
    return table_of_records(name, enumerate(records, 1))


def read_parquet(file: BinaryIO, name: str, packed_bytes: int) -> Table:
    return table_of_batches(name, _batches(file, name, packed_bytes))


def _batches(file: BinaryIO, name: str, packed_bytes: int) -> Iterator[Any]:
    try:
        parquet = pq.ParquetFile(file)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        check_unpacked_size(name, packed_bytes, sum(group.total_byte_size for group in groups))
        yield from parquet.iter_batches(BATCH_ROWS)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{name} is not a readable Parquet file ({error}). Copy or export it again.") from None
