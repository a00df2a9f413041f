"""The schema of `suite.yaml`. Field names, order and defaults determine suite hashes."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .._utils import normalize_key
from .._utils.validation import Date, ListOf, Proportion, Settings

MAX_K = 1000
MAX_CONTROLS = 10
TrialCount = Annotated[int, Field(ge=1, le=MAX_K)]


class Tier(Settings):
    kinds: ListOf[str] = Field(default_factory=list)
    k: TrialCount = 5


class GateTier(Tier):
    margin: Proportion = Field(0.02, ge=0, lt=1)
    bar: Proportion | None = Field(None, gt=0, le=1)
    on_confirmed: Annotated[Literal["block", "warn"], BeforeValidator(normalize_key)] | None = None
    # The default is left out of dumps, so that suites that predate the key keep their hash.
    controls: int = Field(MAX_CONTROLS, ge=0, le=MAX_CONTROLS, exclude_if=lambda count: count == MAX_CONTROLS)

    @property
    def uses_controls(self) -> bool:
        return self.controls > 0 and self.on_confirmed != "block"


class Tiers(Settings):
    block: Tier = Field(default_factory=Tier)
    gate: GateTier = Field(default_factory=GateTier)
    report: Tier = Field(default_factory=Tier)

    def __getitem__(self, name: str) -> Tier:
        return getattr(self, name)


class Metric(Settings):
    field: str
    kinds: ListOf[str] = Field(default_factory=list)
    equals: Any = None


class Quarantine(Settings):
    owner: str = Field(min_length=1)
    expires: Date
    reason: str = ""

    @property
    def has_expired(self) -> bool:
        return self.expires < date.today()


class Price(Settings):
    """The price in dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(None, ge=0, exclude_if=lambda price: price is None)
    cache_write: float | None = Field(None, ge=0, exclude_if=lambda price: price is None)

    def compute_cost(self, input_tokens: Any, output_tokens: Any, read_tokens: int = 0, write_tokens: int = 0) -> Any:
        cached = [(self.cached_input, read_tokens), (self.cache_write, write_tokens)]
        adjustment = sum((price - self.input) * count for price, count in cached if price is not None)
        return (self.input * input_tokens + adjustment + self.output * output_tokens) / 1e6


class Slice(Settings):
    margin: Proportion | None = Field(None, ge=0, lt=1)
    min_cases: int | None = Field(None, ge=1)


class Slices(Slice):
    kinds: dict[str, Slice] = Field(default_factory=dict)

    def get_settings(self, kind: str) -> Slice:
        override = next((value for name, value in self.kinds.items() if name.casefold() == kind.casefold()), None)
        return self.model_copy(update=override.model_dump(exclude_none=True)) if override else self


class Limit(Settings):
    max: float | None = Field(None, gt=0)
    rise: Proportion | None = Field(None, ge=0)
    percentile: float | None = Field(None, gt=0, lt=100)

    @model_validator(mode="after")
    def _require_bound(self) -> Self:
        if self.max is None and self.rise is None:
            raise ValueError("`max` or `rise` is required")
        return self


_Limit = Annotated[Limit, BeforeValidator(lambda value: value if isinstance(value, dict | Limit) else {"max": value})]


class Budget(Settings):
    latency_s: _Limit | None = None
    input_tokens: _Limit | None = None
    output_tokens: _Limit | None = None
    tokens: _Limit | None = None
    cost: _Limit | None = None


class Budgets(Budget):
    kinds: dict[str, Budget] = Field(default_factory=dict)

    def get_limits(self) -> dict[tuple[str | None, str], Limit]:
        """Return the limits by kind (None for all gated cases) and measure."""
        scopes: list[tuple[str | None, Budget]] = [(None, self), *self.kinds.items()]
        return {(kind, name): limit for kind, budget in scopes for name, limit in budget if isinstance(limit, Limit)}


class Policy(Settings):
    cases: Any = None
    columns: dict[str, str] = Field(default_factory=dict)
    sheet: str | None = None
    judge: dict[str, Any] = Field(default_factory=dict)  # defaults for judge checks, such as `model`
    tiers: Tiers = Field(default_factory=Tiers)
    checks: Any = None
    metrics: dict[str, Metric] = Field(default_factory=dict)
    quarantine: dict[str, Quarantine] = Field(default_factory=dict)
    prices: dict[str, Price] = Field(default_factory=dict)
    slices: Slices = Field(default_factory=Slices)
    budgets: Budgets = Field(default_factory=Budgets)
    max_steps: int = Field(8, ge=1, le=100)
