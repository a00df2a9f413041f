"""Helpers with no knowledge of prompts or cases. The commonly used ones are re-exported here."""

from .files import FileHashes, FileReader, PathLike, check_writable, find_changed_files, hash_content, write_text
from .formatting import format_cost, format_count, format_list, format_percent, suggest_choice, truncate
from .serialization import get_field, hash_value, normalize_key, to_json, to_list, to_text, try_parse_json
