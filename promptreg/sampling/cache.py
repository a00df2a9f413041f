"""The sample cache: an SQLite database with one row per sample."""

import json
import sqlite3
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._utils import hash_value, try_parse_json, write_text
from .._utils.progress import print_status
from ..core import Reply, Sample
from ..errors import InputError, StorageError
from .jobs import Job, ModelState
lazy from .cache_repair import add_checksums, copy_valid_rows, rename_corrupt_database

FORMAT = 2
MAX_AGE_S = 7 * 24 * 3600
_MAX_RESUME_AGE_S = 3600
_DIRECTORY_NAME = ".promptreg"
_LOCK_TIMEOUT_S = 30
_TABLES = [
    "samples (key TEXT, stream TEXT, position INTEGER, drawn_at REAL, reply TEXT, served_model TEXT, latency_s REAL, "
    "packed INTEGER, checksum INTEGER, PRIMARY KEY (key, stream, position))",
    "models (endpoint TEXT, model TEXT, seen_at REAL, served TEXT, n_worked INTEGER, n_limit INTEGER, "
    "checksum INTEGER, PRIMARY KEY (endpoint, model))",
    "unfinished_runs (key TEXT PRIMARY KEY, started_at REAL)",
]


def find_cache_directory() -> Path:
    """Return the nearest existing cache directory within the git repository, or a new one here."""
    directories = [Path.cwd(), *Path.cwd().parents]
    root_index = next((index for index, path in enumerate(directories) if (path / ".git").exists()), 0)
    candidates = [path / _DIRECTORY_NAME for path in directories[: root_index + 1]]
    return next(filter(Path.is_dir, candidates), Path(_DIRECTORY_NAME))


class Cache:
    def __init__(self, directory: Path) -> None:
        self.path = directory / "cache.sqlite"
        is_dedicated = not directory.exists() or (directory.name == _DIRECTORY_NAME and directory.is_dir())
        if is_dedicated and not (directory / ".gitignore").exists():  # elsewhere it would hide the user's files
            write_text(directory / ".gitignore", "*\n")
        self._inode: int | None = None
        self._call_with_recovery(self._connect)

    def _connect(self) -> None:
        # The caller's thread and the event loop's thread alternate; they never use the connection together.
        self._db = sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT_S, isolation_level=None, check_same_thread=False)
        self._db.text_factory = lambda data: data.decode(errors="replace")  # invalid UTF-8 then fails its checksum
        self._inode = self.path.stat().st_ino
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise StorageError(f"{self.path} was written by a newer promptreg. Upgrade, or use another directory.")
        self._enable_wal()
        if version < FORMAT:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                if self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    add_checksums(self._db, _compute_checksum)
                for table in _TABLES:
                    self._db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                self._db.execute(f"PRAGMA user_version = {FORMAT}")

    def _enable_wal(self) -> None:
        # This fails immediately while another process writes, regardless of the timeout.
        deadline = time.monotonic() + _LOCK_TIMEOUT_S
        while True:
            try:
                self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def _call_with_recovery[T](self, operation: Callable[[], T], can_recover: bool = True) -> T:
        """Call `operation`. If the database is corrupt, recover it and retry once."""
        try:
            return operation()
        except sqlite3.ProgrammingError:
            raise
        except (sqlite3.DatabaseError, UnicodeDecodeError, OSError) as error:
            # A missing table is also an OperationalError, but has no specific code.
            code = getattr(error, "sqlite_errorcode", None)
            is_unavailable = isinstance(error, sqlite3.OperationalError | OSError) and code != sqlite3.SQLITE_ERROR
            if is_unavailable or not can_recover:
                raise StorageError(
                    f"{self.path}: the cache cannot be used ({error}). Free disk space, check that the directory is "
                    "writable and on a local disk, or choose another with --cache-dir. Cached outputs are kept."
                ) from error
        self._call_with_recovery(self._recover_database, False)
        return self._call_with_recovery(operation, False)

    def _recover_database(self) -> None:
        self.close()
        is_replaced = not self.path.exists() or self.path.stat().st_ino != self._inode  # by another process
        backup_path = None if is_replaced else rename_corrupt_database(self.path)
        self._connect()
        if backup_path:
            with suppress(OSError):  # some file systems have no modes
                self.path.chmod(backup_path.stat().st_mode)
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                count = copy_valid_rows(backup_path, self._db, _compute_checksum)
            print_status(f"{self.path} was corrupt, and is kept as {backup_path.name}. Samples recovered: {count:,}.")

    def _read_rows(self, query: str, *parameters: object) -> list[Any]:
        return self._call_with_recovery(lambda: self._db.execute(query, parameters).fetchall())

    def _write_rows(self, rows_by_statement: dict[str, list[Any]]) -> None:
        def run_transaction() -> None:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")  # upgrading a read transaction would fail without waiting
                for statement, rows in rows_by_statement.items():
                    self._db.executemany(statement, rows)

        self._call_with_recovery(run_transaction)

    def read_samples(self, job: Job) -> tuple[dict[int, Sample], int]:
        """Return the job's valid samples that are newer than `MAX_AGE_S`, and the number of expired ones."""
        query = "SELECT * FROM samples WHERE key = ? AND stream = ? AND position >= ? AND position < ?"
        samples, expired_count, min_time = {}, 0, time.time() - MAX_AGE_S
        for *row, checksum in self._read_rows(query, job.key, job.stream, job.indices.start, job.indices.stop):
            # A corrupt index can return the row of another job.
            if checksum == _compute_checksum(job.key, job.stream, *row[2:]) and row[2] in job.indices:
                index, drawn_at, text, served_model, latency_s, packed = row[2:]
                with suppress(InputError, TypeError):  # the row was corrupt before its migration from format 1
                    if drawn_at > min_time:
                        reply = Reply.from_dict(_parse_cell(text))
                        samples[index] = Sample(reply, None, served_model, latency_s, bool(packed), True)
                    else:
                        expired_count += 1
        return samples, expired_count

    def read_model_state(self, endpoint: str, model: str) -> ModelState:
        query = "SELECT * FROM models WHERE endpoint = ? AND model = ? AND seen_at > ?"
        for *row, checksum in self._read_rows(query, endpoint, model, time.time() - MAX_AGE_S):
            if checksum == _compute_checksum(*row) and isinstance(served_models := _parse_cell(row[3]), list):
                return ModelState(served_models, row[4], row[5], seen_at=row[2])
        return ModelState()

    def write(self, samples: Sequence[tuple[Job, int]], states: dict[tuple[str, str], ModelState]) -> None:
        """Store each job's sample at the given index, and the observed model states, in one transaction."""
        now, sample_rows = time.time(), []
        for job, index in samples:
            reply, _, served_model, latency_s, is_multi_choice, _ = job.samples[index]
            text, latency_s = json.dumps(reply and reply.to_dict()), float(latency_s or 0)
            sample_rows.append((job.key, job.stream, index, now, text, served_model, latency_s, int(is_multi_choice)))
        model_rows = [
            (*key, state.seen_at, json.dumps(state.served_models), state.max_working_n, state.n_limit)
            for key, state in states.items()
            if state.is_observed
        ]
        self._write_rows(
            {
                "REPLACE INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)": _append_checksums(sample_rows),
                "REPLACE INTO models VALUES (?, ?, ?, ?, ?, ?, ?)": _append_checksums(model_rows),
            }
        )

    def delete_samples(self, jobs: Sequence[Job]) -> None:
        keys = [(job.key, job.stream, index) for job in jobs for index in job.indices]
        self._write_rows({"DELETE FROM samples WHERE key = ? AND stream = ? AND position = ?": keys})

    def open_run(self, key: str, is_dry_run: bool) -> str:
        """Return the stream of the unfinished run `key` if it was active within `_MAX_RESUME_AGE_S`, or a new one."""
        now = time.time()
        for (started_at,) in self._read_rows("SELECT started_at FROM unfinished_runs WHERE key = ?", key):
            stream = hash_value([key, started_at])
            query = "SELECT ? BETWEEN ? AND ? OR EXISTS (SELECT 1 FROM samples WHERE stream GLOB ? AND drawn_at > ?)"
            min_time = now - _MAX_RESUME_AGE_S
            if self._read_rows(query, started_at, min_time, now, f"{stream}*", min_time)[0][0]:
                return stream
        if not is_dry_run:
            self._write_rows({"REPLACE INTO unfinished_runs VALUES (?, ?)": [(key, now)]})
        return hash_value([key, now])

    def delete_run(self, key: str, stream: str) -> None:
        self._write_rows(
            {
                "DELETE FROM unfinished_runs WHERE key = ?": [(key,)],
                "DELETE FROM samples WHERE stream GLOB ?": [(f"{stream}*",)],
            }
        )

    def close(self) -> None:
        self._db.close()


def _compute_checksum(*values: object) -> int:
    """Return the CRC-32 of a row. Each value must have the type that SQLite returns for its column."""
    return zlib.crc32(ascii(values).encode())


def _append_checksums(rows: Sequence[tuple[object, ...]]) -> list[tuple[object, ...]]:
    return [(*row, _compute_checksum(*row)) for row in rows]


def _parse_cell(cell: Any) -> Any:
    return try_parse_json(cell, None) if isinstance(cell, str) else None
