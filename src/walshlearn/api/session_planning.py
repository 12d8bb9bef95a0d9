"""The next batch of a `Session`, as a function of its settings and measurements."""

import numpy as np

from walshlearn.api.fit import infer_encoding
from walshlearn.api.session_settings import SessionSettings
from walshlearn.core import ports
from walshlearn.core.outputs import OutputBatch
from walshlearn.pipeline.unmeasured import sample_unmeasured, select_new_keys
from walshlearn.session.database import RowKeys, unpack_keys
from walshlearn.session.measurements import Measurements, Request
from walshlearn.surrogate.acquisition import choose_batch
from walshlearn.synthesis.batched.rules import RuleFit
from walshlearn.utils.errors import InputError

_BUDGET_PER_TEST = 16
_SPAWN_KEY = 0xBA7C
"""Keeps our generators apart from a user's `default_rng(seed)`."""


def plan_request(settings: SessionSettings, measurements: Measurements) -> Request | None:
    """Return the next batch, or None if the budget is spent or no input is left."""
    row_count = settings.batch_size
    if settings.budget is not None:
        row_count = min(row_count, settings.budget - len(measurements.requested_keys))
    if row_count <= 0:
        return None
    spawn_key = _SPAWN_KEY, len(measurements.requests)
    rng = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=spawn_key))
    known_keys = measurements.known_keys
    chosen_keys = known_keys[:0]
    if len(measurements.examples[0]):
        if settings.objective:
            chosen_keys = _choose_toward_optimum(settings, measurements, row_count, rng)
        elif settings.has_binary_inputs:
            chosen_keys = _choose_near_rules(settings, measurements, row_count, rng)
    uniform_keys = sample_unmeasured(
        settings.constraints, np.append(known_keys, chosen_keys), row_count - len(chosen_keys), rng
    )
    keys = np.append(uniform_keys, chosen_keys)
    return Request(keys, len(uniform_keys)) if len(keys) else None


def _choose_toward_optimum(
    settings: SessionSettings, measurements: Measurements, row_count: int, rng: np.random.Generator
) -> RowKeys:
    space = settings.space
    keys, values = measurements.examples
    table = values.reshape(len(keys), -1)
    output_names = settings.output_names or ports.generate_names("y", table.shape[1])
    if settings.output is None and len(output_names) > 1:
        raise InputError(
            f"objective needs one of the {len(output_names)} outputs: "
            f"name it with output (--output), such as {output_names[0]!r}"
        )
    output_index = ports.parse_port_index(output_names, settings.output or 0, "output")
    codes = choose_batch(
        settings.constraints,
        space.unpack_codes(unpack_keys(keys, settings.bit_count)),
        table[:, output_index].astype(np.float64),
        space.unpack_codes(unpack_keys(measurements.known_keys, settings.bit_count)),
        row_count,
        rng,
        is_maximized=settings.objective == "maximize",
    )
    return space.pack_codes(codes).to_row_keys()


def _choose_near_rules(
    settings: SessionSettings, measurements: Measurements, row_count: int, rng: np.random.Generator
) -> RowKeys:
    """Return the rows that test the rules of the Boolean outputs: none if no rules fit."""
    keys, values = measurements.examples
    outputs = OutputBatch.from_array(values)
    if not (output_indices := infer_encoding(outputs, settings.kind).boolean_outputs):
        return keys[:0]
    rule_fit = RuleFit(unpack_keys(keys, settings.bit_count), outputs.ones, output_indices, rng)
    targeted_count = rule_fit.count_targeted_rows(row_count)
    if len(measurements.requested_keys) + row_count == settings.budget:
        # Only the uniform rows of the last batch can test the final model.
        targeted_count = min(targeted_count, row_count - settings.budget // _BUDGET_PER_TEST)
    if targeted_count <= 0:
        return keys[:0]
    forbidden = settings.constraints.packed_cubes
    candidates = forbidden.project_inputs(rule_fit.propose_inputs(targeted_count))
    return select_new_keys(candidates, measurements.known_keys)[:targeted_count]
