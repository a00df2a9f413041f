"""Reading, hashing and atomic writing of files."""

import glob
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError, StorageError

PathLike = str | os.PathLike[str]
FileHashes = dict[Path, str]

MAX_FILE_BYTES = 1 << 30
_PACKAGE_DIRECTORY = Path(__file__).parent.parent
# A wheel bundles the examples inside the package; a clone has them beside it.
EXAMPLES_DIRECTORY = next(path for path in (_PACKAGE_DIRECTORY / "bundled", _PACKAGE_DIRECTORY.parent) if path.is_dir())


def hash_content(content: bytes) -> str:
    """Return the SHA-256 of `content` with LF line endings, so that a Windows checkout has the same hash."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def hash_file(path: Path) -> str | None:
    return hash_content(FileReader().read_bytes_without_hashing(path)) if path.is_file() else None


def find_changed_files(hashes: Mapping[str, str] | FileHashes) -> list[Path]:
    """Return the paths that are missing or no longer have the given hash."""
    return [Path(path) for path, expected_hash in hashes.items() if hash_file(Path(path)) != expected_hash]


class FileReader:
    """Reads files and records their hashes in `sources`, so that a verdict can list the files that it covers."""

    def __init__(self) -> None:
        self.sources: FileHashes = {}
        self.parse_cache: dict[tuple[Path, bool], Any] = {}  # many cases may reference one schema

    def read_bytes_without_hashing(self, path: Path) -> bytes:
        try:
            if path.stat().st_size <= MAX_FILE_BYTES:
                with path.open("rb") as file:
                    content = file.read() if path.is_file() else file.read(MAX_FILE_BYTES + 1)  # a pipe has no size
                if len(content) <= MAX_FILE_BYTES:
                    return content
        except OSError as error:
            raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
        raise InputError(f"{path} exceeds the size limit of {MAX_FILE_BYTES >> 30} GiB. Split it.")

    def read_bytes(self, path: Path) -> bytes:
        content = self.read_bytes_without_hashing(path)
        self.sources[Path(os.path.abspath(path))] = hash_content(content)  # noqa: PTH100 (keeps symlinks)
        return content

    def read_text(self, path: Path) -> str:
        content = self.read_bytes(path)
        try:
            text = content.decode(json.detect_encoding(content))
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise InputError(
                f'{path}, line {line}: the text is not UTF-8. Save the file as UTF-8 (in Excel, "CSV UTF-8").'
            ) from error
        return text.replace("\r\n", "\n").replace("\r", "\n")


def check_writable(path: PathLike, input_paths: Iterable[Path] = ()) -> None:
    """Raise StorageError, before any request is sent, if `path` is not writable or is one of `input_paths`."""
    target = Path(path).absolute()
    if target.resolve() in [input_path.resolve() for input_path in input_paths]:
        raise StorageError(f"{path} is one of the inputs, and would be overwritten. Specify another file.")
    directory = next(parent for parent in target.parents if parent.exists())
    if target.is_dir() or not directory.is_dir() or not os.access(directory, os.W_OK):
        raise StorageError(f"{path}: cannot be written. Specify a file in a writable directory.")


def write_text(path: PathLike, text: str | Iterable[str], mode_source: Path | None = None) -> Path:
    """Write `text` to `path` atomically, as UTF-8, with the mode and group of `mode_source` or of the existing file."""
    is_stream = Path(path).exists() and not Path(path).is_file()  # such as /dev/stdout, which must not be replaced
    target = Path(path) if is_stream else Path(path).resolve()
    temporary = target if is_stream else target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        mode_source = mode_source or target
        if not is_stream and mode_source.exists():
            temporary.unlink(missing_ok=True)
            temporary.touch(0o200 | mode_source.stat().st_mode & 0o400, exist_ok=False)  # owner only, until complete
        with temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            file.writelines([text] if isinstance(text, str) else text)
        if not is_stream:
            if mode_source.exists():
                _copy_permissions(mode_source.stat(), temporary)
            temporary.replace(target)
            _remove_orphaned_temporary_files(target)
    except OSError as error:
        raise StorageError(f"{path}: cannot be written ({error.strerror}). Free space or use another path.") from error
    finally:
        if not is_stream and temporary.exists():
            temporary.unlink()
    return Path(path)


def _copy_permissions(source: os.stat_result, path: Path) -> None:
    mode = source.st_mode & 0o777
    if path.stat().st_gid != source.st_gid:
        try:
            os.chown(path, -1, source.st_gid)
        except OSError:  # another group must not gain access
            mode &= ~0o070 | mode << 3
    with suppress(PermissionError):  # some file systems have no modes
        path.chmod(mode)


def _remove_orphaned_temporary_files(target: Path) -> None:
    """Delete the temporary files of processes that were killed while writing `target`."""
    if os.name != "posix":  # on Windows, signal 0 is Ctrl-C
        return
    for temporary in target.parent.glob(f".{glob.escape(target.name)}.*.tmp"):
        with suppress(OSError, ValueError, OverflowError):
            try:
                os.kill(int(temporary.name[len(target.name) + 2 : -len(".tmp")]), 0)
            except ProcessLookupError:
                temporary.unlink()
