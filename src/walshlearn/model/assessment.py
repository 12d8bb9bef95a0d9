"""Text that states the test results of a model."""

import math
from dataclasses import replace

from walshlearn.core.outputs import OutputKind
from walshlearn.core.voting import MAX_CORRECTABLE_NOISE
from walshlearn.model.base import AnyModel, BaseModel, BaseOutput
from walshlearn.model.bounds import ErrorBound
from walshlearn.utils import formatting
from walshlearn.utils.formatting import escape_unprintable, format_count, format_list

_HEADLINE_NAME_COUNT = 8
_MAX_UNSTATED_MARGIN = 0.1  # a bound further above the estimate goes into the headline
_NAMES_PER_LISTED_OUTPUT = 4  # a sentence holds this many times as many names as a table has rows
_MIN_STATED_ERROR = 0.001  # a smaller real error is stated as "over 99.9%" explained


def format_percent(fraction: float) -> str:
    """Return `fraction` as a percentage: three significant digits, or an integer from 100%."""
    if not math.isfinite(fraction):
        return "an unknown share"
    return f"{100 * fraction:.3g}%" if fraction < 0.9995 else f"{fraction:.0%}"


def format_cost(model: AnyModel) -> str:
    """Return the number of rows or queries that `model` was learned from, with its unit."""
    if model.rows:
        return format_count(model.rows, "row")
    return format_count(model.queries, "query", "queries")


def sort_outputs_by_error[Output: BaseOutput](model: BaseModel[Output]) -> list[Output]:
    """Return the outputs of `model`, those with state or the largest errors first."""
    return sorted(model.outputs, key=_get_error_sort_key, reverse=True)


def _get_error_sort_key(output: BaseOutput) -> tuple[float, ...]:
    errors = output.error.estimate, output.skewed_error.estimate
    return output.has_state, *errors, output.known_wrong, output.never_changed, output.support_size


def format_constant(output: BaseOutput) -> str:
    """Return the value that a constant predictor gives, in the output's own encoding."""
    return f"{output.constant_value + 0.0:.10g}"


def _format_names(outputs: list[BaseOutput], max_count: int) -> str:
    return formatting.format_list([output.name for output in outputs], max_count)


def _format_unchanged_outputs(model: AnyModel, max_count: int) -> list[str]:
    """Return one sentence for each value at which some outputs stayed."""
    outputs_by_value: dict[str, list[BaseOutput]] = {}
    for output in model.outputs:
        if output.never_changed:
            outputs_by_value.setdefault(format_constant(output), []).append(output)
    return [
        f"{_format_names(outputs, max_count)} never "
        f"changed in {format_cost(model)}, always {value}."
        for value, outputs in list(outputs_by_value.items())[:max_count]
    ]


def _select_learned_outputs(model: AnyModel) -> AnyModel | None:
    """Return `model` without the outputs that have state or never changed, or None if all do."""
    outputs = tuple(
        output for output in model.outputs if not (output.has_state or output.never_changed)
    )
    if not outputs:
        return None
    has_real_constant = any(
        output.never_changed and output.kind == OutputKind.REAL for output in model.outputs
    )
    if not (model.has_state or has_real_constant):
        return replace(model, outputs=outputs)
    # The excluded outputs have no bound, and so neither has the joint error: use the worst output.
    worst_errors = [
        max(bounds, key=lambda bound: (bound.estimate, bound.upper))
        for bounds in zip(*((output.error, output.skewed_error) for output in outputs), strict=True)
    ]
    return replace(model, outputs=outputs, error=worst_errors[0], skewed_error=worst_errors[1])


def _is_tested_on_all_rows(model: AnyModel) -> bool:
    return 0 < model.rows == model.error.tests


def format_headline(model: AnyModel) -> str:
    """Return the verdict on `model`, preceded by the outputs that have state or never changed."""
    sentences = []
    if stateful := [output for output in model.outputs if output.has_state]:
        names = _format_names(stateful, _HEADLINE_NAME_COUNT)
        sentences.append(f"Not learned: {names} {'has' if len(stateful) == 1 else 'have'} state.")
    sentences += _format_unchanged_outputs(model, _HEADLINE_NAME_COUNT)
    if learned := _select_learned_outputs(model):
        verdict = _format_verdict(learned)
        if sentences:
            names = _format_names(list(learned.outputs), _HEADLINE_NAME_COUNT)
            verdict = f"For {names}: {verdict[0].lower()}{verdict[1:]}"
        sentences.append(verdict)
    return escape_unprintable(" ".join(sentences))


def _format_verdict(model: AnyModel) -> str:
    """Return the overall result, for a model without stateful or constant outputs."""
    error = model.error
    output_count = len(model.outputs)
    inexact_count = sum(output.known_wrong for output in model.outputs)
    test_set = "held-out rows" if model.rows else "fresh inputs"
    if _is_tested_on_all_rows(model):
        test_set = "the rows"
    if not error.tests:
        return (
            "The model was not tested."
            if model.finished
            else "The model is unfinished and untested."
        )
    if model.exact:
        return "The model is exact."
    if (
        output_count > 1
        and inexact_count
        and any(output.kind != OutputKind.REAL for output in model.outputs)
    ):
        verdict = (
            f"{output_count - inexact_count:,} of {output_count:,} outputs have no known error."
        )
        if error.wrong:
            verdict += f" Some output is wrong on {format_percent(error.estimate)} of {test_set}."
        return verdict
    if error.wrong is None:
        return _format_real_verdict(model, test_set)
    if error.wrong:
        return f"The model is wrong on {format_percent(error.estimate)} of {test_set}."
    tests = format_count(error.tests, "test")
    if inexact_count:
        return f"The model passed {tests}, but errs on rare inputs."
    return f"The model passed all {tests} on {test_set}."


def _format_real_verdict(model: AnyModel, test_set: str) -> str:
    estimate = model.error.estimate
    if math.isinf(estimate):
        return f"The model's error is unknown: the output did not vary on {test_set}."
    if estimate >= 1:
        return "The model predicts no better than the mean answer."
    if estimate < _MIN_STATED_ERROR:
        verdict = f"The model explains over 99.9% of the variance on {test_set}"
        if any(output.known_wrong for output in model.outputs):
            verdict += ", but has known errors"
    else:
        qualifier = "at least " if len(model.outputs) > 1 else ""
        verdict = f"The model explains {qualifier}{1 - estimate:.1%} of the variance on {test_set}"
    if math.isinf(model.error.upper):
        return f"{verdict}. No bound on its error can be given."
    if model.error.upper - estimate > _MAX_UNSTATED_MARGIN:
        return f"{verdict}. The 95% bound on its error is {format_percent(model.error.upper)}."
    return f"{verdict}."


def format_test_results(model: AnyModel, max_outputs: int) -> list[str]:
    """Return lines on the measured errors, and on the outputs that have known errors.

    Args:
        model: The model to describe.
        max_outputs: Scales the limit on the names in one line, by `_NAMES_PER_LISTED_OUTPUT`.
    """
    max_name_count = _NAMES_PER_LISTED_OUTPUT * max_outputs
    lines = _format_caveats(model, max_name_count)
    if learned := _select_learned_outputs(model):
        if len(learned.outputs) < len(model.outputs):
            names = format_list([output.name for output in learned.outputs])
            lines.append(f"The results below are for the other outputs: {names}.")
        is_joint = learned.error is model.error
        lines += _format_learned_results(learned, max_name_count, is_joint)
    elif not model.has_state:
        lines += _format_errors(model, is_joint=True)
    return [escape_unprintable(line) for line in lines]


def _format_learned_results(model: AnyModel, max_name_count: int, is_joint: bool) -> list[str]:
    if model.exact and model.rows:
        lines = ["Exact: the rows hold every input, and the model matches all rows."]
        if any(output.kind == OutputKind.REAL for output in model.outputs):
            lines.append("Any measurement noise in the rows is part of the model.")
        return lines
    if model.exact:
        inputs = "allowed input" if model.format_forbidden() else "input"
        return [f"Exact: every {inputs} was asked, repeats agreed, and the model matches all."]
    lines = _format_errors(model, is_joint)
    if len(model.outputs) > 1 and model.error.tests and 0 < model.mean_error < math.inf:
        lines.append(f"Average error of one output: {format_percent(model.mean_error)}.")
    if inexact_outputs := [output for output in sort_outputs_by_error(model) if output.known_wrong]:
        names = _format_names(inexact_outputs, max_name_count)
        lines.append(f"Not fully learned, with known errors: {names}.")
    elif model.error.tests and model.error.wrong == 0:
        lines.append("No error is known. That is tested, not proven.")
    return lines


def _format_errors(model: AnyModel, is_joint: bool) -> list[str]:
    """Return a line for each test set. `is_joint` is false if the errors are one output's."""
    is_real = [output.kind == OutputKind.REAL for output in model.outputs]
    scope = ""
    if len(model.outputs) > 1:
        scope = " (any output)" if is_joint and not any(is_real) else " (the worst output)"
    bounds = {"Uniform inputs": model.error}
    if model.HAS_SKEWED_TESTS:
        bounds["Skewed inputs"] = model.skewed_error
    if model.rows:
        bounds = {"All rows" if _is_tested_on_all_rows(model) else "Held-out rows": model.error}
    quantity = "unexplained variance" if all(is_real) else "error"
    lines = [f"{name}{scope}: {_format_bound(bound, quantity)}." for name, bound in bounds.items()]
    if untested_share := model.error.untested_share:
        percentage = format_percent(untested_share)
        line = f"Up to {percentage} of inputs may have a larger error than any test."
        if math.isfinite(model.error.upper):
            line += " The bound allows for a rare step there."
        lines.append(line)
    return lines


def _format_bound(bound: ErrorBound, quantity: str) -> str:
    if not bound.tests:
        return "not tested"
    tests = format_count(bound.tests, "test")
    if math.isinf(bound.estimate):
        return f"no error or bound can be given, since the output did not vary in {tests}"
    if bound.wrong is None:
        result = f"{quantity} {format_percent(bound.estimate)} in {tests}"
    else:
        result = f"{bound.wrong:,} wrong in {tests}, error {format_percent(bound.estimate)}"
    if math.isinf(bound.upper):
        return (
            f"{result} (no bound can be given: the tests allow an error as large as the variance)"
        )
    if bound.upper == bound.estimate:
        return result
    return f"{result} (95% bound {format_percent(bound.upper)})"


def _format_caveats(model: AnyModel, max_name_count: int) -> list[str]:
    """Return lines on state, constant outputs, noise and forbidden inputs."""
    lines = []
    if stateful := [output for output in model.outputs if output.has_state]:
        names = _format_names(stateful, max_name_count)
        lines.append(f"NOT LEARNED: {names}. The box has state: earlier queries matter.")
    if unchanged := _format_unchanged_outputs(model, max_name_count):
        lines += [*unchanged, "An output that never changed may still change on rare inputs."]
    stateless = [output for output in model.outputs if not output.has_state]
    if noisy := [output for output in stateless if output.noise]:
        noisiest = max(noisy, key=lambda output: output.noise)
        unit = "of the variance" if noisiest.kind == OutputKind.REAL else "wrong answers"
        amount = f"{format_percent(noisiest.noise)} {unit}"
        effect = "Errors leave it out."
        if noisiest.kind != OutputKind.REAL and noisiest.noise >= MAX_CORRECTABLE_NOISE:
            effect = "That is too much to take out of the errors."
        lines.append(
            f"Repeats differ, which looks like noise: {amount} on {noisiest.name}. {effect}"
        )
    if cubes := [f"[{text}]" for text in model.format_forbidden()]:
        listed = formatting.format_list(cubes, max_name_count)
        lines.append(
            f"The model has no knowledge where {listed}: errors are on allowed inputs only."
        )
    return lines
