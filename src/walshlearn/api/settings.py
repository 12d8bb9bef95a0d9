"""The keywords that `find_spectrum` and `learn` share. docs/reference.md explains each."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike
from typing import Any, Literal, Self, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from walshlearn.bits.runtime import FloatArray
from walshlearn.utils.errors import InputError


class _PrefixOptions(TypedDict, total=False):
    m1: int | None
    m2: int | None
    cutoff: float | None
    retries: int | None
    estimator: Literal["square", "pair"]
    bias: ArrayLike | None
    special_cases: bool
    share_queries: bool
    trace: bool


class Options(_PrefixOptions, total=False):
    theta: float | None
    epsilon: float | None
    l1: float | None
    leaves: int | None
    delta: float
    budget: int | None
    time_limit: float | None
    seed: int
    names: Sequence[str] | None
    output_names: Sequence[str] | None
    batch_size: int | None
    kind: Literal["boolean", "real"] | None
    query_cost: Literal["low", "high"] | None
    method: Literal["auto", "prefix"]
    progress: bool | None
    forbid: Sequence[Mapping[Any, int]] | None
    journal: str | PathLike[str] | None
    executor: Executor | None


_POSITIVE_OPTIONS = ("theta", "epsilon", "l1", "time_limit", "cutoff")
_INTEGER_MINIMUMS = {
    "budget": 1,
    "batch_size": 1,
    "seed": 0,
    "leaves": 1,
    "m1": 1,
    "m2": 1,
    "retries": 0,
}
_CHOICES = {
    "kind": ("boolean", "real"),
    "query_cost": ("low", "high"),
    "method": ("auto", "prefix"),
    "estimator": ("square", "pair"),
}


@dataclass(frozen=True)
class Settings:
    """`Options`, checked, with their defaults. `prefix` holds those of the paper's search."""

    prefix: dict[str, Any] | None
    theta: float | None = None
    delta: float = 0.01
    budget: int | None = None
    time_limit: float | None = None
    seed: int = 0
    names: Sequence[str] | None = None
    output_names: Sequence[str] | None = None
    batch_size: int | None = None
    kind: str | None = None
    query_cost: str | None = None
    progress: bool | None = None
    forbid: Sequence[Mapping[Any, int]] | None = None
    journal: str | PathLike[str] | None = None
    executor: Executor | None = None

    @classmethod
    def from_options(cls, options: Options) -> Self:
        """Validate a user's keywords. A value of None selects the default.

        Raises:
            InputError: If a value, or a combination of keywords, is not allowed.
            TypeError: If a keyword is unknown.
        """
        values = {
            name: _validate_option(name, value)
            for name, value in options.items()
            if value is not None
        }
        if {"epsilon", "l1", "leaves"} & values.keys():
            values["theta"] = _pop_theta_for_epsilon(values)
        prefix = {
            name: values.pop(name) for name in _PrefixOptions.__annotations__ if name in values
        }
        if values.pop("method", "auto") == "auto":
            if prefix:
                raise InputError(f"{next(iter(prefix))} must come with method='prefix'")
            return cls(None, **values)
        if "theta" not in values:
            raise InputError("theta must be given for method='prefix'")
        if prefix.get("estimator") == "pair" and prefix.get("m2") == 1:
            raise InputError("m2 must be at least 2 for estimator='pair'")
        return cls(prefix, **values)


def _validate_option(name: str, value: Any) -> Any:
    if name not in Options.__annotations__:
        raise TypeError(f"unexpected keyword argument {name!r}")
    if name in _INTEGER_MINIMUMS:
        return validate_integer(name, value, _INTEGER_MINIMUMS[name])
    if name in _POSITIVE_OPTIONS or name == "delta":
        return validate_positive(name, value, 1 if name == "delta" else math.inf)
    if name == "executor" and not hasattr(value, "submit"):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {value!r}")
    if name in _CHOICES and value not in _CHOICES[name]:
        raise InputError(f"{name} must be {' or '.join(map(repr, _CHOICES[name]))}, not {value!r}")
    return value


def validate_positive(name: str, value: object, upper_limit: float = math.inf) -> float:
    """Return the argument `name` as a float between 0 and `upper_limit`, or raise InputError."""
    if not (isinstance(value, Real) and 0 < float(value) < upper_limit):
        rule = "over 0" if upper_limit == math.inf else f"over 0 and under {upper_limit}"
        raise InputError(f"{name} must be a number {rule}, not {value!r}")
    return float(value)


def validate_integer(name: str, value: object, minimum: int) -> int:
    """Return the argument `name` as an int, also if it is written as 1e6, or raise InputError."""
    is_integer = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not (is_integer and isinstance(value, Integral | float) and int(value) >= minimum):
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    return int(value)


def _pop_theta_for_epsilon(values: dict[str, Any]) -> float:
    """Coefficients under epsilon / L1 weigh at most epsilon. A tree's L1 is at most 2m + 1."""
    if "epsilon" not in values or "theta" in values or ("l1" in values) == ("leaves" in values):
        raise InputError("epsilon must come with either l1 or leaves, and without theta")
    if "leaves" in values and "bias" in values:
        raise InputError("leaves must not come with bias: its bound holds for the uniform basis")
    l1_norm = values.pop("l1") if "l1" in values else 2 * values.pop("leaves") + 1
    return float(values.pop("epsilon") / l1_norm)


def validate_bias(bias: ArrayLike, input_count: int) -> FloatArray:
    """Return each input's probability of a 1. Raises InputError unless all are between 0 and 1."""
    probabilities = np.asarray(bias)
    has_valid_shape = probabilities.dtype.kind == "f" and probabilities.shape in (
        (),
        (input_count,),
    )
    if not (has_valid_shape and ((probabilities > 0) & (probabilities < 1)).all()):
        raise InputError(
            f"bias must be one number or {input_count}, each over 0 and under 1, not {bias!r}"
        )
    return np.broadcast_to(probabilities, input_count).astype(np.float64)
