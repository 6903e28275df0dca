"""The archive's columns, and how records become a table and back."""

import numpy as np
import polars as pl

from foretrail.records import NO_TEXT, RECORD, TEXT_FIELDS, Batch, Kind, Records

FORMAT_VERSION = 1
ROW = np.dtype([*RECORD.descr, ("session_number", "<u4")])
_KINDS = pl.Series([kind.name.lower() for kind in Kind])


def to_table(rows: Records, texts: list[str]) -> pl.DataFrame:
    table = pl.DataFrame({name: np.ascontiguousarray(rows[name]) for name in ROW.names or ()})
    lookup = pl.Series([*texts, None], dtype=pl.String)  # NO_TEXT, being -1, finds the null
    return table.with_columns(
        *(lookup.gather(table[name]).alias(name) for name in TEXT_FIELDS), kind=_KINDS.gather(table["kind"])
    )


def to_batch(table: pl.DataFrame) -> Batch:
    texts = pl.concat([table[name] for name in TEXT_FIELDS]).drop_nulls().unique(maintain_order=True)
    table = table.with_columns(
        pl.col(TEXT_FIELDS).cast(pl.Enum(texts)).to_physical().cast(pl.Int32).fill_null(NO_TEXT),
        pl.col("kind").cast(pl.Enum(_KINDS)).to_physical(),
    )
    records = np.empty(len(table), RECORD)
    for name in RECORD.names or ():
        records[name] = table[name].to_numpy()
    return Batch(records, texts.to_list())
