"""Choosing a table's input columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from walshlearn.bits.runtime import BoolArray
from walshlearn.formats import columns, numerals, roles, sequences
from walshlearn.formats.input_columns import (
    ColumnKind,
    InputColumn,
    classify_column,
    create_bit_inputs,
    create_site_input,
)
from walshlearn.formats.sheet import Column, Sheet
from walshlearn.formats.text import quote_excerpt
from walshlearn.utils import formatting
from walshlearn.utils.errors import FormatError

_MAX_LISTED_COLUMNS = 40
_MANY_VALUED_KINDS = (ColumnKind.NUMBERS, ColumnKind.LABELS)


@dataclass(kw_only=True)
class InputChooser:
    """Decides which columns of a table are inputs.

    Attributes:
        sheet: The table.
        targets: Its target columns.
        rows: Which rows have a value for the targets.
        are_named: Whether the user chose the candidates, so that all must be inputs.
        has_separator: Whether a truth table's separator shows that all candidates are inputs.
        is_boolean: Whether all targets are Boolean.
    """

    sheet: Sheet
    targets: Sequence[Column]
    rows: BoolArray
    are_named: bool
    has_separator: bool
    is_boolean: bool
    _unused_by_reason: dict[str, list[str]] = field(default_factory=dict)

    def choose_inputs(self, candidates: Sequence[Column], notes: list[str]) -> list[InputColumn]:
        """Return the inputs among `candidates`, with one entry for each site of a sequence.

        Args:
            candidates: The columns that are not targets.
            notes: Receives each choice, and the reason for it.

        Raises:
            FormatError: There are no inputs, or the choice is unclear.
        """
        inputs = self._drop_repeated_bit_strings(self._classify_columns(candidates))
        inputs = self._expand_sequences(inputs)
        if not self.are_named:
            inputs = self._drop_non_inputs(inputs)
        reasons = [
            f"not used as inputs, for having {reason}: "
            f"{formatting.format_list(names, _MAX_LISTED_COLUMNS)}"
            for reason, names in self._unused_by_reason.items()
        ]
        if not inputs:
            cause = "no column is an input: choose the inputs with --columns (inputs=)"
            raise self._create_error("; ".join([cause, *reasons]))
        self._validate_dont_cares(inputs)
        notes += reasons
        for kind in _MANY_VALUED_KINDS:
            names = [entry.column.name for entry in inputs if entry.kind is kind]
            if names and not self.are_named:
                notes.append(
                    f"used as inputs that hold {kind.name.lower()}: "
                    f"{formatting.format_list(names, _MAX_LISTED_COLUMNS)}; "
                    "--columns (inputs=) selects others"
                )
        # The lookup rejects a duplicate name.
        self.sheet.find_columns(entry.column.name for entry in inputs)
        return _expand_bit_strings(_name_sites(inputs, notes), notes)

    def _create_error(self, cause: str) -> FormatError:
        return FormatError(self.sheet.path, self.sheet.header_line, cause)

    def _validate_dont_cares(self, inputs: Sequence[InputColumn]) -> None:
        """Raise FormatError if a truth table with X for an input has one that is not Boolean."""
        other = next((entry.column for entry in inputs if not entry.is_boolean), None)
        if other is None or not self.is_boolean:
            return
        for entry in inputs:
            if columns.find_missing(entry.column, entry.dont_cares & {"x"}).any():
                values = formatting.format_list(list(map(quote_excerpt, other.cells)))
                raise self._create_error(
                    f"X in {quote_excerpt(entry.column.name)} is a don't-care, so all inputs must "
                    f"have two values, but {quote_excerpt(other.name)} has {values}: correct it, "
                    "or choose the inputs with --columns (inputs=)"
                )

    def _mark_unused(self, column: Column, reason: str) -> None:
        self._unused_by_reason.setdefault(reason, []).append(column.name)

    def _classify_columns(self, candidates: Sequence[Column]) -> list[InputColumn]:
        """Return the `candidates` that can be inputs. A column of sequences is one SITE entry."""
        inputs = []
        for column in candidates:
            selected = column.select_rows(self.rows)
            result: InputColumn | str
            if columns.get_string_length(selected) or (
                self.has_separator and columns.get_equal_string_length(selected)
            ):
                result = InputColumn(column=column, kind=ColumnKind.BIT_STRINGS)
            elif sequences.is_sequence_column(selected) and (
                self.are_named or not roles.has_identifier_name(selected)
            ):
                result = InputColumn(column=column, kind=ColumnKind.SITE)
            else:
                result = classify_column(
                    self.sheet,
                    column,
                    self.rows,
                    is_named=self.are_named,
                    is_boolean=self.is_boolean,
                )
            if isinstance(result, InputColumn):
                inputs.append(result)
            elif self.are_named:
                name = quote_excerpt(column.name)
                raise self._create_error(f"{name} cannot be an input: it has {result}")
            elif not (column.is_empty and column.name.startswith("column ")):
                self._mark_unused(column, result)
        return inputs

    def _drop_repeated_bit_strings(self, inputs: list[InputColumn]) -> list[InputColumn]:
        """Return `inputs` without bit strings if other columns give the same bits one by one."""
        strings = [entry for entry in inputs if entry.kind is ColumnKind.BIT_STRINGS]
        singles = [entry for entry in inputs if entry.kind is ColumnKind.TWO_LEVELS]
        lengths = [
            columns.get_string_length(entry.column.select_rows(self.rows)) for entry in strings
        ]
        if self.are_named or self.has_separator:
            return inputs
        if len(singles) >= max(lengths, default=0):
            for entry in strings:
                self._mark_unused(
                    entry.column, "bit strings, while other columns hold single inputs"
                )
            return [entry for entry in inputs if entry not in strings]
        if len(strings) + bool(singles) > 1:
            listed = formatting.format_list([entry.column.name for entry in strings + singles])
            raise self._create_error(
                f"it is unclear which of {listed} are inputs: choose them with --columns "
                "(inputs=), or give each output column a --target"
            )
        return inputs

    def _expand_sequences(self, inputs: list[InputColumn]) -> list[InputColumn]:
        """Replace each column of sequences by its sites, unless other columns repeat them all."""
        if all(entry.kind is not ColumnKind.SITE for entry in inputs):
            return inputs
        others = [entry for entry in inputs if entry.kind is not ColumnKind.SITE]
        known_columns = [site for entry in others for site in self._split_factors(entry)]
        expanded = []
        for entry in inputs:
            if entry.kind is not ColumnKind.SITE:
                expanded.append(entry)
                continue
            length = sequences.get_common_length(entry.column.select_rows(self.rows))
            sites = sequences.split_sites(entry.column, length)
            selected = [site.select_rows(self.rows) for site in sites]
            if not self.are_named and sequences.are_sites_repeated(selected, known_columns):
                self._mark_unused(entry.column, "sequences whose sites other columns hold too")
            else:
                known_columns += selected
                expanded += map(create_site_input, sites)
        return expanded

    def _split_factors(self, entry: InputColumn) -> list[Column]:
        """Return one column for each variable in `entry`, in the rows that have a target."""
        column = entry.column.select_rows(self.rows)
        if entry.kind is not ColumnKind.BIT_STRINGS:
            return [column]
        return columns.split_bit_strings(column)

    def _drop_non_inputs(self, inputs: list[InputColumn]) -> list[InputColumn]:
        """Return `inputs` without the many-valued columns that are identifiers or responses."""
        certain = [entry for entry in inputs if entry.kind not in _MANY_VALUED_KINDS]
        if len(certain) == len(inputs):
            return inputs
        factors = [factor for entry in certain for factor in self._split_factors(entry)]
        has_strings = any(entry.kind is not ColumnKind.TWO_LEVELS for entry in certain)
        indices = {id(column): index for index, column in enumerate(self.sheet.columns)}
        target_index = min(indices[id(column)] for column in self.targets)
        target_names = [column.name for column in self.targets]
        has_input_before_target = False
        kept = []
        for entry in inputs:
            # A site has no index, and counts as preceding the target.
            is_after_target = indices.get(id(entry.column), 0) > target_index
            if entry.kind in _MANY_VALUED_KINDS:
                column = entry.column.select_rows(self.rows)
                is_numeric = entry.kind is ColumnKind.NUMBERS
                candidate = roles.Candidate(
                    column=column,
                    numbers=numerals.estimate_numbers(column) if is_numeric else None,
                    follows_target=is_after_target and has_input_before_target,
                )
                reason = roles.find_identifier_reason(
                    candidate, len(inputs) == 1
                ) or roles.find_response_reason(candidate, factors, target_names, has_strings)
                if reason:
                    self._mark_unused(column, reason)
                    continue
                if roles.has_repeated_levels(column):
                    factors.append(column)
            has_input_before_target |= not is_after_target
            kept.append(entry)
        return kept


def _name_sites(inputs: list[InputColumn], notes: list[str]) -> list[InputColumn]:
    """Name the sites x0, x1 and so on if one column holds all inputs, and note their source."""
    sources = [
        entry.column.name.rpartition("[")[0] for entry in inputs if entry.kind is ColumnKind.SITE
    ]
    if len(sources) == len(inputs) and len(set(sources)) == 1:
        notes.append(f"the inputs are the sites of {quote_excerpt(sources[0])}, with x0 leftmost")
        return [
            replace(entry, column=replace(entry.column, name=f"x{index}"))
            for index, entry in enumerate(inputs)
        ]
    notes += [
        f"each site of {quote_excerpt(source)} is an input, with {source}[0] leftmost"
        for source in dict.fromkeys(sources)
    ]
    return inputs


def _expand_bit_strings(inputs: list[InputColumn], notes: list[str]) -> list[InputColumn]:
    """Replace each column of bit strings by its bits, unless it holds all inputs."""
    expanded = []
    for entry in inputs:
        name = quote_excerpt(entry.column.name)
        if entry.kind is not ColumnKind.BIT_STRINGS:
            expanded.append(entry)
        elif len(inputs) == 1:
            notes.append(f"the inputs are the bits of {name}, with x0 leftmost")
            expanded.append(entry)
        else:
            expanded += (bits := create_bit_inputs(entry.column))
            notes.append(f"each bit of {name} is an input, with {bits[0].column.name} leftmost")
    return expanded
