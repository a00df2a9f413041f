"""Migration of a format 1 cache, and recovery of a corrupt database file."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

type Checksum = Callable[..., int]

_COLUMNS = {
    "samples": "key, stream, position, drawn_at, reply, served_model, latency_s, packed",
    "models": "endpoint, model, seen_at, served, n_worked, n_limit",
}
_MAX_CONSECUTIVE_READ_ERRORS = 10_000


def add_checksums(db: sqlite3.Connection, compute_checksum: Checksum) -> None:
    """Add the `checksum` column to each table that lacks it, in the caller's transaction."""
    for table, columns in _COLUMNS.items():
        if not db.execute("SELECT 1 FROM pragma_table_info(?) WHERE name = 'checksum'", [table]).fetchone():
            db.execute(f"ALTER TABLE {table} ADD COLUMN checksum INTEGER")
            rows = db.execute(f"SELECT rowid, {columns} FROM {table}")
            checksums = [(compute_checksum(*values), rowid) for rowid, *values in rows]
            db.executemany(f"UPDATE {table} SET checksum = ? WHERE rowid = ?", checksums)


def rename_corrupt_database(path: Path) -> Path:
    """Rename the database and its write-ahead log, and return the new path."""
    backup_path = path.with_name(f"{path.stem}.corrupt-{time.time_ns()}{path.suffix}")
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{backup_path}{suffix}")
    return backup_path


def copy_valid_rows(path: Path, db: sqlite3.Connection, compute_checksum: Checksum) -> int:
    """Copy the readable rows of the database at `path` into `db`, and return the number of samples copied."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as source:
        source.text_factory = db.text_factory
        with suppress(sqlite3.DatabaseError, UnicodeDecodeError):
            source.execute("PRAGMA writable_schema = ON")  # tolerates a truncated file
        for table, columns in _COLUMNS.items():
            column_count = len(columns.split(","))
            for row in _iter_readable_rows(source, table):
                values = row[:column_count]
                checksum = compute_checksum(*values)
                if len(values) == column_count and row[column_count:] in ([], [checksum]):  # format 1 has none
                    db.execute(f"INSERT OR IGNORE INTO {table} VALUES ({'?, ' * column_count}?)", [*values, checksum])
    return int(db.execute("SELECT count(*) FROM samples").fetchone()[0])


def _iter_readable_rows(db: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
    """Scan `table` by rowid, restarting at the next rowid after each read error."""
    last_rowid = error_count = 0
    while error_count < _MAX_CONSECUTIVE_READ_ERRORS:
        try:
            for rowid, *row in db.execute(f"SELECT rowid, * FROM {table} WHERE rowid > ?", [last_rowid]):
                if last_rowid < rowid < last_rowid + 2**24:  # a corrupt rowid must not skip the remaining rows
                    last_rowid, error_count = rowid, 0
                yield row
            return
        except sqlite3.DatabaseError, UnicodeDecodeError:
            last_rowid, error_count = last_rowid + 1, error_count + 1
