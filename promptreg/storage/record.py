"""The base class and helpers of the stored formats."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from .._utils import PathLike
from ..errors import StorageError


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True, coerce_numbers_to_str=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def check_format(data: Any, path: PathLike, max_format: int, required_key: str, description: str) -> None:
    if not isinstance(data, dict) or not isinstance(data.get("format"), int) or required_key not in data:
        raise StorageError(f"{path} is not {description}.")
    if data["format"] > max_format:
        raise StorageError(f"{path} has format {data['format']}, from a newer promptreg. Upgrade.")


def to_relative_path(record_path: PathLike, path: str) -> str:
    """Make `path` relative to the file at `record_path`, so that the file is valid in any checkout."""
    resolved = Path(path).parent.resolve() / Path(path).name
    return Path(os.path.relpath(resolved, Path(record_path).absolute().parent.resolve())).as_posix()


def to_absolute_path(record_path: PathLike, path: str) -> str:
    return os.path.normpath(Path(record_path).absolute().parent.resolve() / path)
