"""Selection of the classifiers of `fit`: the sign of a spectrum against the passive learners."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from walshlearn.bits.runtime import IntArray, map_in_threads
from walshlearn.core.spectrum import Spectrum
from walshlearn.spectral.margins import fit_threshold, refit_threshold
from walshlearn.synthesis.passive import allocation, portfolio
from walshlearn.synthesis.passive.memorization import memorize_examples
from walshlearn.synthesis.passive.portfolio import Candidate
from walshlearn.synthesis.passive.problem import Classifier, Examples, Fit, Problem


@dataclass(frozen=True, kw_only=True)
class ClassificationConfig:
    """The candidates, and the examples on which they compete.

    Attributes:
        max_rows: Only this many examples are used to select and refit a classifier.
        rows_per_validation_row: Sets the share of those on which the candidates compete.
        refit_term_counts: The numbers of largest terms that are refitted as a classifier.
        truncated_term_counts: Those that are kept with coarse weights, under a gate limit.
        default_max_gates: The passive learners' limit, if the user gives none.
        default_doubling_cost: Then, the validation errors that twice the gates must save.
    """

    max_rows: int = 2**17
    rows_per_validation_row: int = 5
    refit_term_counts: tuple[int, ...] = (1, 16, 128, 1024)
    truncated_term_counts: tuple[int, ...] = (1, 3, 8, 24, 64, 256)
    default_max_gates: int = 5000
    default_doubling_cost: float = 0.5


_CONFIG = ClassificationConfig()


@dataclass(frozen=True, kw_only=True)
class ClassifierSelector:
    """Selects a classifier for each Boolean output by validation, and refits it on all examples.

    Attributes:
        fit_spectrum: Returns the spectrum of some examples. It caches its results.
        input_names: The name of each input.
        input_indices: The inputs that may be used.
        allows_logic: If False, as under a limit on the degree, only spectra compete.
        max_gates: Limit on the gates of all classifiers together.
        seed: Seeds the learners.
    """

    fit_spectrum: Callable[[Examples], Spectrum]
    input_names: tuple[str, ...]
    input_indices: IntArray
    allows_logic: bool
    max_gates: float = math.inf
    seed: int

    def select_candidates(
        self, outputs: Sequence[Examples], is_provisional: bool
    ) -> tuple[list[Candidate], list[Spectrum]]:
        """Return the candidate that wins for each of `outputs`, and the spectrum that gave hints.

        If `is_provisional`, that spectrum omits the validation rows, which saves fitting another.
        """

        def propose_candidates(examples: Examples) -> tuple[list[Candidate], Spectrum]:
            return self._propose_candidates(examples, self.max_gates / len(outputs), is_provisional)

        proposals = map_in_threads(propose_candidates, outputs)
        candidates = [each for each, _ in proposals]
        selected = allocation.select_candidates(len(self.input_names), candidates, self.max_gates)
        return selected, [spectrum for _, spectrum in proposals]

    def refit_candidates(
        self,
        selected: Sequence[Candidate],
        outputs: Sequence[Examples],
        tested: Sequence[Classifier | None],
    ) -> list[Classifier]:
        """Refit each of `selected` on all examples of its output, where the gate limit allows.

        `tested` holds the results of an earlier call. One that fits all examples is not refitted.
        """
        classifiers = [each.fit.classifier for each in selected]
        refits = map_in_threads(
            self._list_refits, list(zip(selected, outputs, tested, strict=True))
        )
        best = [options[0] for options in refits]
        if allocation.is_within_limit(len(self.input_names), best, self.max_gates):
            return best
        for index, options in enumerate(refits):
            for option in options:
                changed = [*classifiers[:index], option, *classifiers[index + 1 :]]
                if allocation.is_within_limit(len(self.input_names), changed, self.max_gates):
                    classifiers = changed
                    break
        return classifiers

    def _propose_candidates(
        self, examples: Examples, sufficient_gates: float, is_provisional: bool
    ) -> tuple[list[Candidate], Spectrum]:
        row_count = min(len(examples), _CONFIG.max_rows)
        training_count = row_count - row_count // _CONFIG.rows_per_validation_row
        training = examples.slice_rows(0, training_count)
        spectrum = self.fit_spectrum(training if is_provisional else examples)
        problem = Problem(
            training=training,
            validation=examples.slice_rows(training_count, row_count),
            input_names=self.input_names,
            input_indices=self.input_indices,
            parities=spectrum.parities,
            max_gates=_CONFIG.default_max_gates,
            seed=self.seed,
        )
        if self.max_gates == math.inf:
            problem = replace(problem, doubling_cost=_CONFIG.default_doubling_cost)
        else:
            problem = replace(problem, max_gates=int(self.max_gates))
        candidates = portfolio.propose_candidates(
            problem, sufficient_gates, is_constant_only=not self.allows_logic
        )
        if not portfolio.is_solved(candidates, sufficient_gates):
            candidates += [
                Candidate.from_fit(fit, problem) for fit in self._fit_thresholds(problem)
            ]
        return candidates, spectrum

    def _fit_thresholds(self, problem: Problem) -> Iterator[Fit]:
        """Yield the sign of the training examples' spectrum, and of its largest terms."""
        term_count = len(self.fit_spectrum(problem.training))
        refits = [partial(self._truncate_spectrum, None)]
        refits += [
            partial(self._refit_spectrum, count)
            for count in _CONFIG.refit_term_counts
            if count < min(2 * term_count, len(problem.training), self.max_gates)
            and self.fit_spectrum(problem.training).parities.degrees.any()
        ]
        if self.max_gates < math.inf:
            counts = [each for each in _CONFIG.truncated_term_counts if each < 4 * term_count]
            refits += [partial(self._truncate_spectrum, count) for count in counts]
        for refit in refits:
            yield Fit(refit(problem.training), refit)

    def _truncate_spectrum(self, term_count: int | None, examples: Examples) -> Classifier:
        subset = examples.slice_rows(0, _CONFIG.max_rows)
        return fit_threshold(self.fit_spectrum(examples), subset.inputs, subset.labels, term_count)

    def _refit_spectrum(self, term_count: int, examples: Examples) -> Classifier:
        subset = examples.slice_rows(0, _CONFIG.max_rows)
        return refit_threshold(
            self.fit_spectrum(examples), term_count, subset.inputs, subset.labels
        )

    def _list_refits(
        self, output: tuple[Candidate, Examples, Classifier | None]
    ) -> list[Classifier]:
        """Return what may replace a candidate, the best first."""
        candidate, examples, tested = output
        classifier = candidate.fit.classifier
        if tested is not None and not examples.count_errors(tested):
            classifier = tested
        elif candidate.fit.refit and examples.count_errors(classifier):
            classifier = candidate.fit.refit(examples)
        if not self.allows_logic:
            return [classifier]
        error = candidate.validation_error
        return [*memorize_examples(classifier, error, examples, self.input_indices), classifier]
