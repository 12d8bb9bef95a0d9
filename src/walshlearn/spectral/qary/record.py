"""The form of a `FourierSum` in the model file."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from walshlearn.core.input_space import InputSpace
from walshlearn.spectral.qary.fourier_sum import FourierSum

_MAX_MAGNITUDE = 1e150
_MAX_DIGITS = 1 << 26

_Number = Annotated[float, Meta(gt=-_MAX_MAGNITUDE, lt=_MAX_MAGNITUDE)]
_Index = Annotated[int, Meta(ge=0)]


class TermRecord(Struct, array_like=True):
    """A term's variables, their digits, and the real and imaginary part of its coefficient."""

    variables: list[_Index]
    digits: list[_Index]
    real: _Number
    imaginary: _Number


class FourierRecord(Struct, kw_only=True, tag_field="kind", tag="fourier"):
    """A `FourierSum`. None in `min_value` or `max_value` means no bound."""

    terms: Annotated[list[TermRecord], Meta(min_length=1)]
    min_value: _Number | None
    max_value: _Number | None


def encode_fourier_sum(terms: FourierSum) -> FourierRecord:
    """Return the record of `terms`."""
    return FourierRecord(
        terms=[
            TermRecord(
                np.flatnonzero(row).tolist(), row[row != 0].tolist(), weight.real, weight.imag
            )
            for row, weight in zip(terms.frequencies, terms.coefficients.tolist(), strict=True)
        ],
        min_value=terms.min_value if math.isfinite(terms.min_value) else None,
        max_value=terms.max_value if math.isfinite(terms.max_value) else None,
    )


def decode_fourier_sum(record: FourierRecord, space: InputSpace) -> FourierSum:
    """Invert `encode_fourier_sum`.

    Raises:
        ValueError: A term does not suit `space`, or the terms are too many.
    """
    level_counts = space.level_counts.tolist()
    if len(record.terms) * len(level_counts) > _MAX_DIGITS:
        raise ValueError(f"terms times variables is over the limit of {_MAX_DIGITS:,}")
    frequencies = np.zeros((len(record.terms), len(level_counts)), np.int64)
    for row, term in zip(frequencies, record.terms, strict=True):
        if len(term.variables) != len(term.digits) or not all(
            variable < len(level_counts) and digit < level_counts[variable]
            for variable, digit in zip(term.variables, term.digits, strict=True)
        ):
            raise ValueError("each variable of a term must have one digit below its level count")
        row[term.variables] = term.digits
    return FourierSum(
        space.level_counts,
        frequencies,
        np.array([complex(term.real, term.imaginary) for term in record.terms]),
        -math.inf if record.min_value is None else record.min_value,
        math.inf if record.max_value is None else record.max_value,
    )
