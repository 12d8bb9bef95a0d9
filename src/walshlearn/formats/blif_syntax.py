"""The statements of a BLIF file, parsed into models."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from walshlearn.formats.blif_blocks import CoverBlock
from walshlearn.formats.blif_statements import read_blif_statements
from walshlearn.formats.netlist import Netlist
from walshlearn.formats.text import quote_excerpt
from walshlearn.logic.circuit import FALSE, AigBuilder
from walshlearn.utils.errors import FormatError

# Prefixes of the directives for timing, area and annotations.
_IGNORED_PREFIXES = (
    ".and_gate_delay",
    ".area",
    ".attr",
    ".clock_event",
    ".cname",
    ".code",
    ".cycle",
    ".default_",
    ".delay",
    ".gate_area",
    ".input_",
    ".latch_order",
    ".load_",
    ".max_input_load",
    ".no_merge",
    ".output_",
    ".param",
    ".wire",
)
_LATCH_CELLS = {"ah": "$_DLATCH_P_", "al": "$_DLATCH_N_"}


@dataclass(slots=True)
class _Cover:
    """A `.names` table, callable as a `GateFactory`.

    Attributes:
        line: Line number of the statement.
        signals: The inputs, then the output.
        cubes: The input part of each row.
        value: "1" if `cubes` are the on-set, "0" if they are the off-set.
    """

    line: int
    signals: list[str]
    cubes: list[str] = field(default_factory=list)
    value: str = "1"

    def __call__(self, builder: AigBuilder, sources: list[int]) -> int:
        result = FALSE
        for cube in self.cubes:
            result = builder.add_or(result, builder.add_cube(cube, sources))
        return result ^ (self.value == "0")

    def iter_definitions(self) -> Iterator[tuple[int, list[str]]]:
        yield self.line, self.signals

    @property
    def estimated_gate_count(self) -> int:
        """Approximate number of AND gates, allowing for gates that cubes share."""
        literal_count = sum(len(cube) - cube.count("-") or 1 for cube in self.cubes)
        return max(literal_count, len(self.signals), 2) // 2


@dataclass
class BlifModel:
    """The statements of one `.model`. Each tuple starts with a line number.

    Attributes:
        line: Line number of the first statement.
        inputs: The name of each input.
        outputs: The name of each output.
        clocks: The signals declared by `.clock`.
        covers: The `.names` tables.
        latches: The next-state and state signals of each flip-flop.
        subcircuits: The model or cell name and the `port=signal` tokens of each instance.
        level_latches: The cell type, input, output and control of each level-sensitive latch.
        has_state_table: Whether the model has a `.start_kiss` section.
    """

    line: int
    inputs: list[tuple[int, str]] = field(default_factory=list)
    outputs: list[tuple[int, str]] = field(default_factory=list)
    clocks: list[str] = field(default_factory=list)
    covers: list[_Cover | CoverBlock] = field(default_factory=list)
    latches: list[tuple[int, str, str]] = field(default_factory=list)
    subcircuits: list[tuple[int, str, list[str]]] = field(default_factory=list)
    level_latches: list[tuple[int, str, str, str, str]] = field(default_factory=list)
    has_state_table: bool = False

    @property
    def is_black_box(self) -> bool:
        """Whether the model declares outputs but has no logic for them."""
        has_logic = self.covers or self.latches or self.subcircuits
        return not has_logic and not all(self.is_input_port[name] for _, name in self.outputs)

    @cached_property
    def is_input_port(self) -> dict[str, bool]:
        """For each port, whether it is an input."""
        inputs = [*(name for _, name in self.inputs), *self.clocks]
        return {name: False for _, name in self.outputs} | dict.fromkeys(inputs, True)

    def _list_definitions(self) -> list[tuple[int, list[str]]]:
        """Return the line number of each table, and its inputs followed by its output."""
        return [definition for cover in self.covers for definition in cover.iter_definitions()]

    def resolve_latches(self) -> None:
        """Make a latch transparent if logic or an input controls it, and else a flip-flop."""
        if not self.level_latches:
            return
        signals = {name for _, name in self.inputs}
        signals.update(names[-1] for _, names in self._list_definitions())
        signals.update(state for *_, state in self.latches)
        signals.update(pin.partition("=")[2] for *_, pins in self.subcircuits for pin in pins)
        signals.difference_update(self.clocks)
        for line, cell_type, data, state, control in self.level_latches:
            if control in signals:
                self.subcircuits.append(
                    (line, cell_type, [f"D={data}", f"Q={state}", f"E={control}"])
                )
            else:
                self.latches.append((line, data, state))

    def infer_ports(self) -> None:
        """Infer undeclared ports: undriven signals are inputs, and unread signals are outputs."""
        if self.subcircuits or (self.inputs and self.outputs):
            return
        definitions = self._list_definitions()
        definitions += [(line, names) for line, *names in self.latches]
        read_lines = {name: line for line, names in definitions for name in names[:-1]}
        driven_lines = {names[-1]: line for line, names in definitions}
        sources = {*driven_lines, *self.clocks}
        if not self.inputs:
            self.inputs = [(line, name) for name, line in read_lines.items() if name not in sources]
        if not self.outputs:
            self.outputs = [
                (line, name) for name, line in driven_lines.items() if name not in read_lines
            ]


def parse_models(netlist: Netlist) -> dict[str, BlifModel]:
    """Parse the file `netlist.path`.

    Args:
        netlist: Receives a note for each ignored section.

    Returns:
        The models by name, in file order.

    Raises:
        FormatError: A statement is malformed or unsupported, or the file is truncated.
    """
    path = netlist.path
    models: dict[str, BlifModel] = {}
    model: BlifModel | None = None
    cover: _Cover | None = None
    for line, tokens in (statements := read_blif_statements(path)):
        if isinstance(tokens, CoverBlock):
            assert model is not None  # a table precedes each block
            model.covers.append(tokens)
            continue
        if tokens[0][0] != ".":
            _add_cube(path, line, cover, tokens)
            continue
        command = (keyword := tokens.pop(0)).lower()
        if command.startswith(_IGNORED_PREFIXES):
            continue
        cover = None
        if command == ".end":
            model = None
            continue
        if command == ".model" or not models:
            name = " ".join(tokens) if command == ".model" else ""
            if name in models:
                raise FormatError(path, line, f"model {quote_excerpt(name)} is defined twice")
            model = models[name] = BlifModel(line)
        if model is None:
            raise FormatError(
                path, line, f"{quote_excerpt(keyword)} follows .end, outside any model"
            )
        match command, tokens:
            case ".names", [_, *_]:
                cover = _Cover(line, tokens)
                model.covers.append(cover)
            case ".model" | ".blackbox", _:
                pass
            case ".start_kiss", _:
                # Tools write the state table beside the logic that encodes it.
                has_end = any(
                    isinstance(statement, list) and statement[0].lower() == ".end_kiss"
                    for _, statement in statements
                )
                model.has_state_table = True
                netlist.notes.append(f"The state table on line {line} was left out")
                if not has_end:
                    raise FormatError(path, line, "the file is truncated: it has no .end_kiss")
            case ".exdc", _:
                netlist.notes.append(f"The don't-care network on line {line} was left out")
                model = BlifModel(line)
            case _:
                _add_statement(path, line, model, keyword, tokens)
    if not models:
        raise FormatError(path, 1, "the file defines no model")
    if cover is not None and not cover.cubes and len(cover.signals) > 1:
        raise FormatError(path, cover.line, "the file is truncated: .names has no rows and no .end")
    if model is not None:
        netlist.notes.append("The file has no .end, so it may be truncated")
    else:
        netlist.undriven_cause = "is used but never driven"
    for model in models.values():
        model.resolve_latches()
        model.infer_ports()
    return models


def _add_statement(
    path: Path, line: int, model: BlifModel, keyword: str, tokens: list[str]
) -> None:
    """Add a port, connection, latch or subcircuit to `model`, or raise FormatError."""
    match keyword.lower(), tokens:
        case ".clock", _:
            model.clocks += tokens
        case ".inputs" | ".input", _:
            model.inputs += [(line, name) for name in tokens]
        case ".outputs" | ".output", _:
            model.outputs += [(line, name) for name in tokens]
        case ".conn" | ".barbuf", [_, _]:
            model.covers.append(_Cover(line, tokens, ["1"]))
        case ".latch", [data, state, latch_type, control, *rest] if (
            latch_type.lower() in _LATCH_CELLS and len(rest) <= 1
        ):
            cell_type = _LATCH_CELLS[latch_type.lower()]
            model.level_latches.append((line, cell_type, data, state, control))
        case ".latch", [next_state, state, *rest] if len(rest) <= 3:
            model.latches.append((line, next_state, state))
        case ".subckt" | ".gate", [name, *pins]:
            model.subcircuits.append((line, name, pins))
        case ".mlatch", [name, *_]:
            cause = (
                f"unknown gate {quote_excerpt(name)}: write the file with .names, not library cells"
            )
            raise FormatError(path, line, cause)
        case _:
            cause = f"unknown or incomplete command {quote_excerpt(' '.join([keyword, *tokens]))}"
            raise FormatError(path, line, cause)


def _add_cube(path: Path, line: int, cover: _Cover | None, tokens: list[str]) -> None:
    """Append the row `tokens` to `cover`, the `.names` table that is being parsed."""
    if cover is None:
        raise FormatError(
            path, line, f"expected a command such as .names, not {quote_excerpt(tokens[0])}"
        )
    cube = "".join(tokens[:-1])
    value = tokens[-1]
    input_count = len(cover.signals) - 1
    if len(cube) != input_count or cube.strip("01-") or value not in ("0", "1"):
        row = quote_excerpt(" ".join(tokens))
        cause = f"expected {input_count} of 0, 1 and -, then 0 or 1, not {row}"
        raise FormatError(path, line, cause)
    if cover.cubes and value != cover.value:
        raise FormatError(path, line, "one .names mixes rows for 0 with rows for 1")
    cover.cubes.append(cube)
    cover.value = value
