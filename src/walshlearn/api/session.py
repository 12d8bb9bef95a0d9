"""`Session`: batches that are measured elsewhere, with all state in a journal."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from walshlearn.api import session_results
from walshlearn.api.session_model import fit_measurements
from walshlearn.api.session_planning import plan_request
from walshlearn.api.session_settings import SessionSettings, merge_settings, validate_output_names
from walshlearn.core.levels import get_column_names
from walshlearn.model.categorical import CategoricalModel
from walshlearn.model.model import Model
from walshlearn.session.database import RowKeys, unpack_keys
from walshlearn.session.measurement_journal import MeasurementJournal, Transaction
from walshlearn.session.measurements import Measurements
from walshlearn.utils.errors import FormatError, InputError


@dataclass(frozen=True, kw_only=True)
class SessionStatus:
    """The counts of a session.

    Attributes:
        batches: The batches asked for.
        asked: Their rows, which the budget limits.
        outstanding: The asked rows that have not been told.
        measured: The results that have a value for every output.
        failed: The inputs that were told without one.
    """

    batches: int
    asked: int
    outstanding: int
    measured: int
    failed: int


class Session:
    """Chooses batches of inputs to measure, and learns from their results.

    Each call is stored in the journal whole or not at all, so the process may end at any moment.
    To continue, give the same journal. Arguments that are left out keep their stored values, and
    all but the inputs and `output_names` may change. `forbid` adds to the stored combinations.

    Args:
        n: The number of Boolean inputs.
        levels: Instead of `n`, each variable's levels: a mapping from names, or a list of lists.
        batch_size: The rows in one batch.
        budget: The rows in all batches, failed measurements included. Unlimited by default.
        journal: The file that keeps the session. Without one, it is lost with the object.
        objective: "maximize" or "minimize" directs the batches toward the best input. By default
            they serve a model of all inputs.
        output: The name or index of the output that `objective` applies to, if there are several.
        forbid: Combinations that are never asked for, such as `[{"heat": 1, "cool": 1}]`.
        names: The inputs' names.
        output_names: The outputs' names. By default, the column names of the first `y`.
        kind: "boolean" or "real". By default, it is inferred from the values of each output.
        seed: Determines the batches, together with the results.

    Raises:
        InputError: An argument is invalid, or the journal is unusable or has other inputs.

    Examples:
        >>> session = Session(8, budget=64, batch_size=32)
        >>> while len(x := session.ask_inputs()):
        ...     session.tell_outputs(x, 2.0 * x[:, 0] + x[:, 3])
        >>> session.get_model().predict([[1, 0, 0, 1, 0, 0, 0, 0]]).round(6)
        array([3.])
    """

    def __init__(
        self,
        n: int | None = None,
        *,
        levels: Mapping[str, Sequence[Any]] | Sequence[Sequence[Any]] | None = None,
        batch_size: int | None = None,
        budget: int | None = None,
        journal: str | PathLike[str] | None = None,
        objective: Literal["maximize", "minimize"] | None = None,
        output: str | int | None = None,
        forbid: Sequence[Mapping[Any, Any]] | None = None,
        names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        kind: Literal["boolean", "real"] | None = None,
        seed: int | None = None,
    ) -> None:
        arguments = {
            "n": n,
            "levels": levels,
            "batch_size": batch_size,
            "budget": budget,
            "objective": objective,
            "output": output,
            "forbid": forbid,
            "names": names,
            "output_names": output_names,
            "kind": kind,
            "seed": seed,
        }
        path = None if journal is None else Path(journal)
        if path and not path.exists():
            # Invalid arguments must leave no file behind.
            merge_settings(None, arguments)
        self._journal = MeasurementJournal(path)
        with self._journal.open_transaction() as transaction:
            self.settings = merge_settings(self._read_settings(transaction), arguments)
            self._load_measurements(transaction)
            transaction.write_settings(self.settings.to_json())

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.settings.names

    def __repr__(self) -> str:
        return f"<Session of {len(self.input_names)} inputs: {self.get_status()}>"

    def ask_inputs(self) -> NDArray[Any]:
        """Return the rows to measure: those of the last batch that are untold, or else a new batch.

        Returns:
            At most `batch_size` rows of bools, or of levels. It has no rows once the budget is
            spent or no input is left.
        """
        with self._open_state() as (transaction, measurements):
            keys = self._get_outstanding_keys(measurements)
            if not len(keys) and (request := plan_request(self.settings, measurements)):
                transaction.append_request(request)
                keys = request.keys
        return self._decode_keys(keys[: self.settings.batch_size])

    def tell_outputs(
        self, x: ArrayLike, y: ArrayLike, *, output_names: Sequence[str] | None = None
    ) -> None:
        """Store results, in any order and of any batch, or of inputs that were never asked for.

        A result that is already stored is ignored, and another value for its input is a replicate.

        Args:
            x: The inputs, as `ask_inputs` returns them, or a DataFrame with their names.
            y: The outputs, of shape (rows,) or (rows, outputs). NaN is a failed measurement, which
                is not asked for again but may be told later.
            output_names: The names of the columns of `y`, if it is no DataFrame.

        Raises:
            InputError: A shape or a value is invalid, or a row is forbidden. Nothing is stored.
        """
        with self._open_state() as (transaction, measurements):
            keys = session_results.encode_inputs(self.settings, x)
            settings, ordered_y = self._match_output_names(y, output_names)
            values = session_results.convert_values(ordered_y, len(keys))
            values = session_results.conform_values(settings, values, measurements.values)
            if (is_new := measurements.find_new_results(keys, values)).any():
                transaction.append_results(keys[is_new], values[is_new])
                transaction.write_settings(settings.to_json())
                self.settings = settings

    def get_model(self) -> Model | CategoricalModel:
        """Fit a model to all results so far.

        Its error is measured only on uniform rows that influenced the choice of no other row.
        Where there are none, as after a batch that `objective` chose, it is untested.

        Raises:
            InputError: No measurement has succeeded yet.
        """
        measurements = self._read_measurements()
        if not len(measurements.examples[0]):
            raise InputError("the session has no results yet: tell the outputs of a batch first")
        return fit_measurements(self.settings, measurements)

    def get_results(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.int64]]:
        """Return `x`, `y` and the batch number of each result: from 1, or 0 if it was not asked."""
        measurements = self._read_measurements()
        keys, values = measurements.examples
        batch_numbers = np.zeros(len(keys), np.int64)
        for number, request in enumerate(measurements.requests, 1):
            batch_numbers[np.isin(keys, request.keys)] = number
        order = np.argsort(batch_numbers, kind="stable")
        return self._decode_keys(keys[order]), values[order], batch_numbers[order]

    def get_status(self) -> SessionStatus:
        """Return the numbers of batches, and of asked, outstanding, measured and failed rows."""
        measurements = self._read_measurements()
        return SessionStatus(
            batches=len(measurements.requests),
            asked=len(measurements.requested_keys),
            outstanding=len(self._get_outstanding_keys(measurements)),
            measured=len(measurements.examples[0]),
            failed=measurements.failed_count,
        )

    @contextmanager
    def _open_state(self) -> Iterator[tuple[Transaction, Measurements]]:
        """Lock the journal and read it again, since another process may have changed it."""
        with self._journal.open_transaction() as transaction:
            settings = self._read_settings(transaction)
            if settings is None or settings.space != self.settings.space:
                cause = "the file no longer holds this session: was it moved or replaced?"
                raise FormatError(self._journal.path, None, cause)
            self.settings = settings
            yield transaction, self._load_measurements(transaction)

    def _read_measurements(self) -> Measurements:
        with self._open_state() as (_, measurements):
            return measurements

    def _load_measurements(self, transaction: Transaction) -> Measurements:
        bit_count = self.settings.bit_count
        measurements = transaction.read_measurements(self.settings.space)
        if (unused_codes := self.settings.unused_codes) and not unused_codes.is_allowed(
            unpack_keys(measurements.known_keys, bit_count)
        ).all():
            cause = "the journal is corrupt, or has other levels: a stored input is not a level"
            raise FormatError(self._journal.path, None, cause)
        return measurements

    def _read_settings(self, transaction: Transaction) -> SessionSettings | None:
        text = transaction.read_settings()
        return None if text is None else SessionSettings.from_json(text, self._journal.path)

    def _match_output_names(
        self, y: Any, output_names: Sequence[str] | None
    ) -> tuple[SessionSettings, Any]:
        """Return the settings with the names of the outputs, and `y` in the session's order."""
        settings = self.settings
        column_names = get_column_names(y)
        if settings.output_names and set(settings.output_names) <= set(column_names or ()):
            return settings, y[list(settings.output_names)]
        if (names := output_names or column_names) is None:
            return settings, y
        return replace(settings, output_names=validate_output_names(settings, names)), y

    def _get_outstanding_keys(self, measurements: Measurements) -> RowKeys:
        """Return the untold rows, without those that have been forbidden since they were asked."""
        keys = measurements.outstanding_keys
        inputs = unpack_keys(keys, self.settings.bit_count)
        return keys[self.settings.constraints.packed_cubes.is_allowed(inputs)]

    def _decode_keys(self, keys: RowKeys) -> NDArray[Any]:
        settings = self.settings
        inputs = unpack_keys(keys, settings.bit_count)
        if settings.levels is None:
            return inputs.to_array()
        return settings.space.decode_codes(settings.space.unpack_codes(inputs))
