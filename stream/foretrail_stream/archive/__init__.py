"""Every record that a shard has applied, as Parquet files."""

from foretrail_stream.archive.reader import read_archive
from foretrail_stream.archive.writer import Archive

__all__ = ["Archive", "read_archive"]
