"""The schema of the model file, which docs/formats.md describes.

Field names are the JSON keys, in the order in which they are written. Released files must keep
loading, so never rename a field, and give each new field a default. Types and ranges are checked
on reading only; `reader` checks the constraints that involve several fields.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from walshlearn.core.outputs import OutputKind
from walshlearn.surrogate.conformal import ResidualBounds

FORMAT_NAME = "walshlearn model"
FORMAT_VERSION = 2
"""Version 2 adds the graph, its predictor, and `has_logic_spectrum`."""
CATEGORICAL_VERSION = 3
"""A model of categorical inputs, whose schema is in `categorical_file`."""
READABLE_VERSIONS = (1, FORMAT_VERSION, CATEGORICAL_VERSION)
_MAX_MAGNITUDE = 1e99  # keeps sums of squares finite
_MAX_INT64 = 2**63 - 1

JsonObject = dict[str, Any]
Number = Annotated[float, Meta(gt=-_MAX_MAGNITUDE, lt=_MAX_MAGNITUDE)]
NonNegativeNumber = Annotated[float, Meta(ge=0, lt=_MAX_MAGNITUDE)]
Probability = Annotated[float, Meta(ge=0, le=1)]
NonNegativeInt = Annotated[int, Meta(ge=0, le=_MAX_INT64)]
PositiveInt = Annotated[int, Meta(ge=1, le=_MAX_INT64)]
Terms = list[tuple[NonNegativeInt, ...]]

KindName = Literal["0/1", "+1/-1", "real"]
KIND_NAMES: dict[OutputKind, KindName] = {
    OutputKind.ZERO_ONE: "0/1",
    OutputKind.PLUS_MINUS: "+1/-1",
    OutputKind.REAL: "real",
}


class ErrorRecord(Struct, kw_only=True):
    """An `ErrorBound`. None in `estimate` or `upper` means infinity."""

    estimate: NonNegativeNumber | None
    upper: NonNegativeNumber | None
    tests: NonNegativeInt
    wrong: NonNegativeInt | None
    untested_share: NonNegativeNumber | None = None
    residual_bounds: ResidualBounds | UnsetType = UNSET


class SearchRecord(Struct, kw_only=True):
    """A `SearchStats`."""

    queries: NonNegativeInt
    stop_reason: str
    theta: NonNegativeNumber | None
    delta: NonNegativeNumber | None
    guaranteed: bool
    noise: NonNegativeNumber
    has_state: bool
    extended: bool


class SpectrumRecord(Struct, kw_only=True):
    """A `Spectrum`, as three lists of equal length."""

    terms: Terms
    coefficients: list[Number]
    standard_errors: list[Number]


class SumRecord(Struct, kw_only=True, tag_field="kind", tag="sum"):
    """A `ParitySum` without a link function."""

    terms: Terms
    weights: list[Number]


class LinkedSumRecord(Struct, kw_only=True, tag_field="kind", tag="linked sum"):
    """A `ParitySum` whose link function has the knots (`sums`, `answers`)."""

    terms: Terms
    weights: list[Number]
    sums: Annotated[list[Number], Meta(min_length=1)]
    answers: list[Number]


class ThresholdRecord(Struct, kw_only=True, tag_field="kind", tag="threshold"):
    """A `Threshold`. The values of `weights` are integral."""

    terms: Terms
    weights: list[Number]
    threshold: Annotated[int, Meta(ge=-_MAX_INT64, le=_MAX_INT64)]


class CircuitOutputRecord(Struct, kw_only=True, tag_field="kind", tag="circuit"):
    """A `CircuitPredictor`. `output` indexes the outputs of the model's circuit."""

    output: NonNegativeInt
    form: str


class GraphOutputRecord(Struct, kw_only=True, tag_field="kind", tag="expression"):
    """An `ExpressionPredictor`. `output` indexes the roots of the model's graph."""

    output: NonNegativeInt


LogicRecord = CircuitOutputRecord | GraphOutputRecord
PredictorRecord = SumRecord | LinkedSumRecord | ThresholdRecord | LogicRecord


class CircuitRecord(Struct, kw_only=True):
    """A `Circuit`, as integral AIGER literals. `gates` holds two consecutive fanins per gate."""

    gates: Sequence[NonNegativeNumber]
    outputs: Sequence[NonNegativeNumber]


class HistogramRecord(Struct, kw_only=True):
    """A `Histogram`."""

    start: Number
    width: Annotated[float, Meta(gt=0, lt=_MAX_MAGNITUDE)]
    counts: Annotated[list[list[NonNegativeNumber]], Meta(min_length=3, max_length=3)]


class CurveRecord(Struct, kw_only=True):
    """The knots of one calibration curve."""

    margins: Annotated[list[Number], Meta(min_length=1)]
    accuracies: list[Probability]


class ConfidenceRecord(Struct, kw_only=True):
    """A `Calibration`."""

    if_false: CurveRecord
    if_true: CurveRecord


class OutputOverview(Struct, kw_only=True):
    """The keys of an output that `--json` results have too."""

    name: str
    kind: KindName
    exact: bool
    known_wrong: bool
    never_changed: Any = False  # a derived bool, which the reader ignores
    error: ErrorRecord
    skewed_error: ErrorRecord
    search: SearchRecord | None


class OutputRecord(OutputOverview, kw_only=True):
    """An `OutputModel`."""

    spectrum: SpectrumRecord
    predictor: PredictorRecord
    histogram: HistogramRecord | None = None
    confidence: ConfidenceRecord | None
    has_logic_spectrum: bool = False
    dont_cares: CircuitRecord | None = None


class ModelOverview(Struct, kw_only=True):
    """The keys of a model that `--json` results have too."""

    finished: bool
    stop_reason: str
    queries: NonNegativeInt
    rows: NonNegativeInt = 0
    levels: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...]
    # Cubes are written as [input index, bit] pairs. The reader takes whatever `forbid` does.
    forbidden: list[list[tuple[int | str, Any]] | dict[str, Any]]
    error: ErrorRecord
    skewed_error: ErrorRecord
    inputs: tuple[str, ...]


class ModelRecord(ModelOverview, kw_only=True):
    """A `ModelData`: the top-level object, after its `format` and `version` keys."""

    dtype: str
    flat: bool
    history: tuple[tuple[str, PositiveInt, NonNegativeNumber], ...] = ()
    aliases: tuple[tuple[NonNegativeInt, NonNegativeInt | None, bool], ...] = ()
    circuit: CircuitRecord | None
    graph: JsonObject | None = None  # validated by `deserialize_graph`
    outputs: Annotated[list[OutputRecord], Meta(min_length=1)]
