"""Sums of products as equations, as Espresso's PLA format, and as the EQN format of SIS and ABC."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from walshlearn.core import ports
from walshlearn.formats.printers.equations import quote_name
from walshlearn.formats.printers.identifiers import format_comment
from walshlearn.logic.two_level.cover import Cover, Product

_SAFE_PUNCTUATION = "[]<>$"
# An EQN reader takes these for a constant or a keyword, and a PLA reader a dot for a command.
_RESERVED_START = re.compile(r"[0-9.]|INORDER|OUTORDER")


@dataclass(frozen=True)
class TwoLevelLogic:
    """One of `covers` for each of `output_names`, and the `comments` that head their text."""

    input_names: Sequence[str]
    output_names: Sequence[str]
    covers: Sequence[Cover]
    comments: Sequence[str]

    def list_unique_names(self) -> tuple[str, ...]:
        """Return the inputs' names and then the outputs', with a suffix on a repeated one."""
        return ports.deduplicate_names([*self.input_names, *self.output_names])

    def format_comments(self) -> list[str]:
        return [format_comment("#", comment) for comment in self.comments]


def format_sums_of_products(logic: TwoLevelLogic) -> str:
    """Return equations such as `!y = a & !b`, with a line for each further product."""
    names = list(map(quote_name, logic.list_unique_names()))
    lines = logic.format_comments()
    for name, cover in zip(names[len(logic.input_names) :], logic.covers, strict=True):
        products = [_format_product(product, names, " & ") for product in cover.products]
        target = f"!{name}" if cover.is_inverted else name
        lines.append(f"{target} = {'\n    | '.join(products) or '0'}")
    return "\n".join(lines)


def format_eqn(logic: TwoLevelLogic) -> str:
    """Return an EQN file, in which an inverted output is the complement of its whole sum."""
    names = _escape_names(logic)
    input_count = len(logic.input_names)
    lines = [
        # ABC reads a second line of comments as a statement.
        format_comment("#", " ".join(logic.comments)),
        f"INORDER = {' '.join(names[:input_count])};",
        f"OUTORDER = {' '.join(names[input_count:])};",
    ]
    for name, cover in zip(names[input_count:], logic.covers, strict=True):
        products = [_format_product(product, names, " * ") for product in cover.products]
        text = "\n    + ".join(products) or "0"
        lines.append(f"{name} = !({text});" if cover.is_inverted else f"{name} = {text};")
    return "\n".join([*lines, ""])


def format_pla(logic: TwoLevelLogic) -> str:
    """Return a PLA file, in which outputs share equal products. No cover may be inverted."""
    names = _escape_names(logic)
    input_count = len(logic.input_names)
    output_flags: dict[Product, list[str]] = {}
    for index, cover in enumerate(logic.covers):
        assert not cover.is_inverted
        for product in cover.products:
            output_flags.setdefault(product, ["0"] * len(logic.covers))[index] = "1"
    lines = [
        *logic.format_comments(),
        f".i {input_count}",
        f".o {len(logic.covers)}",
        " ".join([".ilb", *names[:input_count]]),
        " ".join([".ob", *names[input_count:]]),
        f".p {len(output_flags)}",
    ]
    for product, flags in output_flags.items():
        values = ["-"] * input_count
        for literal in product:
            values[abs(literal) - 1] = "1" if literal > 0 else "0"
        lines.append(f"{''.join(values)} {''.join(flags)}")
    return "\n".join([*lines, ".e\n"])


def _format_product(product: Product, names: Sequence[str], operator: str) -> str:
    literals = (names[each - 1] if each > 0 else f"!{names[-each - 1]}" for each in product)
    return operator.join(literals) or "1"


def _escape_names(logic: TwoLevelLogic) -> tuple[str, ...]:
    """Percent-encode whatever a reader could take for syntax. `check` decodes it again."""
    names = []
    for name in logic.list_unique_names():
        text = quote(name, _SAFE_PUNCTUATION, errors="backslashreplace") or "_"
        text = text.replace("~", "%7E")
        names.append(f"%{ord(text[0]):02X}{text[1:]}" if _RESERVED_START.match(text) else text)
    return ports.deduplicate_names(names)
