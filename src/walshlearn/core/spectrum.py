"""A sparse Fourier (Walsh) spectrum."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, overload

import numpy as np
from numpy.typing import ArrayLike

from walshlearn.bits.basis import create_basis
from walshlearn.bits.matrix import pack_inputs
from walshlearn.bits.parities import IndexSet, Parities
from walshlearn.bits.runtime import FloatArray
from walshlearn.core import ports
from walshlearn.core.prefix_trace import PrefixTrace
from walshlearn.utils import formatting, markup
from walshlearn.utils.errors import InputError

FORBIDDEN_EXTENSION_NOTE = (
    "The spectrum is that of the function extended to forbidden inputs by a fixed rule"
)
_REPR_TERM_COUNT = 6
_NOTEBOOK_TERM_COUNT = 10


@dataclass(frozen=True)
class SearchStats:
    """The cost of a search, and its guarantee for one spectrum.

    Attributes:
        queries: Number of oracle queries.
        stop_reason: Why the search stopped.
        theta: With probability 1 - `delta`, the spectrum holds every coefficient of at least this
            magnitude. None if there is no guarantee.
        delta: The failure probability. None for the prefix search, which states none.
        guaranteed: Whether `theta` is the requested threshold, and no coefficient in the spectrum
            is below half of it.
        noise: The probability of a flipped output or, for a real output, the fraction of its
            variance that is noise.
        has_state: Whether the output depends on earlier queries.
        extended: Whether forbidden inputs were assigned the outputs of nearby allowed inputs.
    """

    queries: int
    stop_reason: str
    theta: float | None
    delta: float | None
    guaranteed: bool
    noise: float
    has_state: bool
    extended: bool

    @property
    def promise(self) -> str:
        """The guarantee as a sentence, without a final period."""
        if self.delta is None:
            return "The paper's search makes no delta promise about missing coefficients"
        if self.theta is None:
            return "No promise is made about coefficients that may be missing"
        guarantee = f"no coefficient of size {self.theta:.3g} or more is missing"
        if self.guaranteed:
            guarantee += ", and none listed is under half that"
        return f"With probability {1 - self.delta:g}, {guarantee}"


class Spectrum(Mapping[IndexSet, float]):
    """A mapping from terms, as sorted tuples of input indices, to coefficients, largest first.

    Calling it gives h(x), the sum of `coefficient * (-1) ** (number of the term's inputs at 1)`.

    Attributes:
        parities: The terms, packed as bit masks.
        coefficients: The coefficient of each term, shape (term_count,).
        errors: The standard error of each coefficient.
        input_names: The name of each input.
        stats: The cost and guarantee of the search, if a search found the spectrum.
        bias: If not None, each input's factor is centered and scaled for this probability of a 1.
        walk: The trace of a prefix search.

    >>> conjunction = Spectrum.of({(): 0.5, (0,): 0.5, (1,): 0.5, (0, 1): -0.5}, n=2)
    >>> conjunction[(0, 1)]
    -0.5
    >>> conjunction([[0, 0], [1, 0], [1, 1]])
    array([ 1.,  1., -1.])
    """

    influences: FloatArray | None = None
    """For learned logic, each input's influence, which includes the terms that are not listed."""

    def __init__(
        self,
        parities: Parities,
        coefficients: FloatArray,
        errors: FloatArray,
        input_names: tuple[str, ...],
        stats: SearchStats | None = None,
        bias: FloatArray | None = None,
        walk: PrefixTrace | None = None,
    ) -> None:
        order = np.lexsort((parities.degrees, -np.abs(coefficients)))
        self.parities = parities[order]
        self.coefficients = coefficients[order]
        self.errors = errors[order]
        self.input_names = input_names
        self.stats = stats
        self.bias = bias
        self.walk = walk

    @classmethod
    def of(
        cls, terms: Mapping[IndexSet, float], n: int, names: Sequence[str] | None = None
    ) -> Self:
        """Return a spectrum with exactly the given coefficients, and zero standard errors.

        Args:
            terms: The coefficient of each term. A term is a sorted tuple of input indices.
            n: Number of inputs.
            names: The name of each input. The default is x0, x1 and so on.

        Raises:
            InputError: A term is unsorted or has an index out of range, or `names` does not hold
                `n` distinct names.
        """
        for term in terms:
            if list(term) != sorted(set(term)) or (term and not 0 <= term[0] <= term[-1] < n):
                raise InputError(
                    f"each key of terms must be rising indices from 0 to {n - 1}, not {term}"
                )
        if names is None:
            input_names = ports.generate_names("x", n)
        else:
            input_names = ports.validate_names(names, n, "names")
        parities = Parities.from_terms(n, list(terms))
        coefficients = np.array(list(terms.values()), np.float64)
        return cls(parities, coefficients, np.zeros(len(terms)), input_names)

    @property
    def n(self) -> int:
        return self.parities.n

    @cached_property
    def _coefficients_by_term(self) -> dict[IndexSet, float]:
        return dict(zip(self.parities.iter_terms(), self.coefficients.tolist(), strict=True))

    @cached_property
    def standard_errors(self) -> Mapping[IndexSet, float]:
        """Each coefficient's standard error, by term."""
        return dict(zip(self, self.errors.tolist(), strict=True))

    def label(self, name: IndexSet) -> str:
        """Return the term `name` as text, such as `heat ^ cool`."""
        return " ^ ".join(self.input_names[index] for index in name) or "(constant)"

    def __getitem__(self, term: IndexSet) -> float:
        return self._coefficients_by_term[term]

    def __iter__(self) -> Iterator[IndexSet]:
        return iter(self._coefficients_by_term)

    def __len__(self) -> int:
        return len(self.coefficients)

    def __call__(self, x: ArrayLike) -> FloatArray:
        """Return h(x) for each row of `x`, whose shape is (row_count, n)."""
        return create_basis(self.bias).evaluate_sum(
            self.parities, self.coefficients, pack_inputs(x, self.n)
        )

    def __repr__(self) -> str:
        terms = self.parities[:_REPR_TERM_COUNT].iter_terms()
        entries = [
            f"{self.label(term)}: {coefficient:.4g}"
            for term, coefficient in zip(terms, self.coefficients, strict=False)
        ]
        if len(self) > _REPR_TERM_COUNT:
            entries.append("...")
        basis = "" if self.bias is None else " in a biased basis"
        sentences = [f"Spectrum of {len(self)} terms{basis} {{{', '.join(entries)}}}"]
        if stats := self.stats:
            sentences.append(f"Stopped because {formatting.escape_unprintable(stats.stop_reason)}")
            sentences.append(stats.promise)
            if stats.noise > 0:
                sentences.append(f"Repeats differ, which looks like noise of {stats.noise:.2g}")
            if stats.extended:
                sentences.append(FORBIDDEN_EXTENSION_NOTE)
        return f"<{'. '.join(sentences)}>"

    def _repr_html_(self) -> str:
        terms = self.parities[:_NOTEBOOK_TERM_COUNT].iter_terms()
        rows = [
            (f"{coefficient:+.4g}", f"{error:.2g}", self.label(term))
            for term, coefficient, error in zip(terms, self.coefficients, self.errors, strict=False)
        ]
        lines = [f"Spectrum of {formatting.format_count(len(self), 'term')}."]
        if self.stats:
            lines.append(f"{self.stats.promise}.")
        return markup.render_summary(lines, [("coefficient", "std. error", "parity of"), *rows])


@dataclass(frozen=True)
class Spectra[Item = Spectrum](Sequence[Item]):
    """The spectra of an oracle with several outputs, by output index or name."""

    output_names: tuple[str, ...]
    spectra: tuple[Item, ...]

    @overload
    def __getitem__(self, key: int | str) -> Item: ...
    @overload
    def __getitem__(self, key: slice) -> Sequence[Item]: ...
    def __getitem__(self, key: int | str | slice) -> Item | Sequence[Item]:
        if isinstance(key, slice):
            return self.spectra[key]
        return self.spectra[ports.get_port_index(self.output_names, key, "output")]

    def __len__(self) -> int:
        return len(self.spectra)

    def __repr__(self) -> str:
        return f"<Spectra of {formatting.format_list(self.output_names)}>"
