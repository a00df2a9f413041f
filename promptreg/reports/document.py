"""The document model. Every string is plain text, never markup."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Banner:
    decision: str  # a `Decision`, or "ERROR"
    text: str


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 3


@dataclass(frozen=True)
class Paragraph:
    text: str
    is_bold: bool = False


@dataclass(frozen=True)
class CodeBlock:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Output:
    label: str  # in HTML, outputs with the same label share a column
    text: str
    failure: str | None
    note: str = ""


@dataclass(frozen=True)
class CaseCard:
    case_id: str
    summary: str
    input: str | None
    outputs: Sequence[Output]


@dataclass(frozen=True)
class Details:
    """A collapsed section. A terminal shows it expanded."""

    summary: str
    blocks: Document


type Block = Banner | Heading | Paragraph | CodeBlock | Bullets | Table | CaseCard | Details
type Document = Sequence[Block]
