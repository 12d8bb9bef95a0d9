"""The form of a `Posterior` in the model file."""

from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, structs

from walshlearn.bits.runtime import FloatArray
from walshlearn.core.input_space import InputSpace
from walshlearn.surrogate.basis import VariableBasis
from walshlearn.surrogate.kernel import FeatureLayout, Kernel
from walshlearn.surrogate.links import Link, LinkKind
from walshlearn.surrogate.posterior import Posterior

_MAX_MAGNITUDE = 1e150
_MAX_PARAMETER = 100.0
_MAX_SUPPORT_ROWS = 8192
_MAX_DEGREE = 10_000

_Number = Annotated[float, Meta(gt=-_MAX_MAGNITUDE, lt=_MAX_MAGNITUDE)]
_NonNegative = Annotated[float, Meta(ge=0, lt=_MAX_MAGNITUDE)]
_Positive = Annotated[float, Meta(gt=0, lt=_MAX_MAGNITUDE)]
_Parameter = Annotated[float, Meta(ge=-_MAX_PARAMETER, le=_MAX_PARAMETER)]


class LinkRecord(Struct, kw_only=True):
    """A `Link`."""

    kind: LinkKind
    offset: _Number
    scale: _Number
    gain: _Number
    shift: _Number
    power: _Positive
    noise: _NonNegative
    noise_slope: _Parameter


class PosteriorRecord(Struct, kw_only=True, tag_field="kind", tag="posterior"):
    """A `Posterior` with its `Kernel`. None in `min_value` means no bound."""

    level_ranks: list[list[int]]
    log_scales: list[_Parameter]
    mixings: list[list[list[_Parameter]]]
    max_degree: Annotated[int, Meta(ge=0, le=_MAX_DEGREE)] | None
    link: LinkRecord
    support_codes: Annotated[list[list[int | float]], Meta(max_length=_MAX_SUPPORT_ROWS)]
    site_variances: list[_NonNegative]
    weights: Annotated[list[_Number], Meta(min_length=1)]
    intercept: _Number
    linear_weights: list[_Number]
    typical_variance: _Positive
    min_value: _Number | None
    score_bounds: tuple[_NonNegative, ...]


def encode_posterior(posterior: Posterior) -> PosteriorRecord:
    """Return the record of `posterior`."""
    kernel = posterior.kernel
    codes = posterior.support_codes
    return PosteriorRecord(
        level_ranks=[basis.level_ranks.tolist() for basis in kernel.layout.bases],
        log_scales=kernel.log_scales.tolist(),
        mixings=[mixing.tolist() for mixing in kernel.mixings],
        max_degree=kernel.max_degree,
        link=LinkRecord(**asdict(posterior.link)),
        support_codes=(codes if (codes % 1).any() else codes.astype(np.int64)).tolist(),
        site_variances=posterior.site_variances.tolist(),
        weights=posterior.weights.tolist(),
        intercept=posterior.intercept,
        linear_weights=posterior.linear_weights.tolist(),
        typical_variance=posterior.typical_variance,
        min_value=posterior.min_value if np.isfinite(posterior.min_value) else None,
        score_bounds=posterior.score_bounds,
    )


def decode_posterior(record: PosteriorRecord, space: InputSpace) -> Posterior:
    """Invert `encode_posterior`.

    Raises:
        ValueError: A field of `record` does not suit `space` or another field.
    """
    expected_ranks = [list(range(count)) for count in space.level_counts]
    if list(map(sorted, record.level_ranks)) != expected_ranks:
        raise ValueError("level_ranks must hold a permutation of each variable's level indices")
    layout = FeatureLayout(
        tuple(map(VariableBasis, space.variables, map(np.array, record.level_ranks), strict=True))
    )
    widths = [columns.stop - columns.start for columns in layout.similarity_slices]
    if len(record.mixings) != len(widths):
        raise ValueError(f"mixings must hold {len(widths)} matrices, not {len(record.mixings)}")
    kernel = Kernel(
        layout,
        _convert_array("log_scales", record.log_scales, 2 * len(layout.group_variables) + 2),
        tuple(
            _convert_array("a matrix of mixings", mixing, width, width)
            for mixing, width in zip(record.mixings, widths, strict=True)
        ),
        record.max_degree,
    )
    row_count = len(record.weights)
    codes = _convert_array("support_codes", record.support_codes, row_count, len(space.variables))
    if not ((codes >= 0) & (codes <= space.level_counts - 1)).all():
        raise ValueError("support_codes must lie between 0 and each variable's last level index")
    site_count = row_count if record.site_variances else 0
    if not record.link.scale * record.link.gain > 0:
        raise ValueError("the scale and the gain of a link must have the same sign")
    return Posterior(
        kernel=kernel,
        link=Link(**structs.asdict(record.link)),
        support_codes=codes,
        site_variances=_convert_array("site_variances", record.site_variances, site_count),
        weights=np.array(record.weights),
        intercept=record.intercept,
        linear_weights=_convert_array(
            "linear_weights", record.linear_weights, len(layout.column_groups)
        ),
        typical_variance=record.typical_variance,
        min_value=-np.inf if record.min_value is None else record.min_value,
        score_bounds=record.score_bounds,
    )


def _convert_array(name: str, entries: list[Any], *shape: int) -> FloatArray:
    """Return `entries` as an array. Raises ValueError unless they have `shape`."""
    if len(entries) != shape[0] or (len(shape) > 1 and set(map(len, entries)) != {shape[1]}):
        raise ValueError(f"{name} must have shape {shape}")
    return np.array(entries, np.float64)
