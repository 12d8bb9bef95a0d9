"""Verilog-2001 with buses and operators."""

import re
from collections.abc import Sequence

from walshlearn.formats.printers import syntax
from walshlearn.formats.printers.buses import Signal, group_ports
from walshlearn.formats.printers.identifiers import Namespace, format_comment
from walshlearn.formats.printers.keywords import VERILOG_KEYWORDS
from walshlearn.formats.printers.naming import Assignment, Program
from walshlearn.formats.printers.normalization import expand_population_count
from walshlearn.formats.printers.outputs import group_outputs
from walshlearn.formats.printers.references import BitRange, merge_bits
from walshlearn.formats.printers.rendering import INFIX_SYMBOLS, Renderer
from walshlearn.formats.printers.syntax import Expression
from walshlearn.formats.printers.verilog_ports import ThreeStatePort, plan_ports
from walshlearn.formats.writers import escape_identifier
from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.operators import ARITHMETIC, Node, NodeId, Operator

_SIMPLE_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_REDUCTION = "reduction"
"""An operator that no other binds to without parentheses, since `a ^ ^b` is hard to read."""


def format_verilog(
    graph: ExpressionGraph,
    outputs: Sequence[NodeId],
    input_names: Sequence[str],
    output_names: Sequence[str],
    comments: Sequence[str] = (),
    module_name: str = "model",
) -> str:
    """Return a module of continuous assignments. Ports named like `a[3]` form buses.

    Args:
        graph: The graph that holds `outputs`.
        outputs: A 1-bit node for each of `output_names`.
        input_names: Any text. Unsafe characters are percent-encoded, and names that are not simple
            identifiers are escaped.
        output_names: Likewise. One that is also an input's name gets a suffix. One with an enable
            `p.oe` is z where that is 0, and may be an inout port.
        comments: Lines of the header.
        module_name: Any text.
    """
    ports = plan_ports(graph, outputs, input_names, output_names)
    namespace = Namespace([*ports.inputs, *ports.outputs, *ports.wires], escape_identifier)
    suffixed_buses = [bus for bus in group_ports(input_names, output_names)[0] if bus.bit_names]
    program = Program(
        graph,
        group_outputs(graph, outputs, ports.computed),
        ports.inputs,
        namespace,
        rules=[expand_population_count],
        word_names={bus.port_indices: bus.name for bus in suffixed_buses},
    )
    renderer = _VerilogRenderer(program)
    driven_ports = {entry.port for entry in ports.three_state_ports}
    declarations = [
        _format_declaration("inout" if signal in driven_ports else "input", signal)
        for signal in ports.inputs
    ]
    declarations += [_format_declaration("output", signal) for signal in ports.outputs]
    lines = [format_comment("//", comment) for comment in comments]
    lines.append(f"module {_format_identifier(escape_identifier(module_name))} (")
    lines += [",\n".join(f"  {port}" for port in declarations), ");"]
    lines += [f"  {_format_declaration('wire', wire)};" for wire in ports.wires]
    for assignment in program.assignments:
        if assignment.declared_signal:
            target = syntax.create_primary(_format_declaration("wire", assignment.declared_signal))
        else:
            bits = renderer.render_parts(merge_bits(assignment.target))
            target = syntax.enclose_expression("assign ", bits, "")
        lines += syntax.wrap_statement("  ", target, renderer.render_value(assignment), ";")
    lines += [line for entry in ports.three_state_ports for line in _format_drivers(entry)]
    return "\n".join([*lines, "endmodule\n"])


def _format_drivers(entry: ThreeStatePort) -> list[str]:
    """Return one assignment for each bit of a three-state port."""
    lines = []
    for bit, enable in enumerate(entry.enables, entry.port.first_index):
        selection = f"[{bit}]" if entry.port.is_bus else ""
        value = _format_identifier(entry.value.name) + selection
        if enable:
            value = f"{_format_identifier(enable.name)} ? {value} : 1'bz"
        lines.append(f"  assign {_format_identifier(entry.port.name)}{selection} = {value};")
    return lines


def _format_identifier(name: str) -> str:
    is_simple = _SIMPLE_IDENTIFIER.fullmatch(name) and name not in VERILOG_KEYWORDS
    return name if is_simple else f"\\{name} "


def _format_declaration(keyword: str, signal: Signal) -> str:
    indices = f" [{signal.first_index + signal.width - 1}:{signal.first_index}]"
    return f"{keyword}{indices if signal.is_bus else ''} {_format_identifier(signal.name)}"


class _VerilogRenderer(Renderer):
    def render_constant(self, value: int, width: int, is_hexadecimal: bool) -> Expression:
        digits = f"h{value:x}" if is_hexadecimal else f"{'b' if width == 1 else 'd'}{value}"
        return syntax.create_primary(f"{width}'{digits}")

    def render_range(self, bits: BitRange) -> Expression:
        selection = "" if bits.width == bits.signal.width else bits.format_selection()
        return syntax.create_primary(_format_identifier(bits.signal.name) + selection)

    def render_signed(self, node_id: NodeId) -> Expression:
        node = self.graph.nodes[node_id]
        if node.operator is Operator.CONSTANT:
            sign, magnitude, is_hexadecimal = self.format_signed_constant(node)
            digits = f"h{magnitude:x}" if is_hexadecimal else f"d{magnitude}"
            return syntax.create_primary(f"{sign}{node.width}'s{digits}")
        operand = self.render_sized(self.get_signed_source(node_id))
        return syntax.enclose_expression("$signed(", operand, ")")

    def render_value(self, assignment: Assignment) -> Expression:
        """Let Verilog extend signs where the whole right-hand side is signed."""
        node = self.graph.nodes[assignment.node_id]
        if assignment.is_definition:
            if node.operator is Operator.SHIFT_RIGHT_ARITHMETIC:
                return self._render_arithmetic_shift(node)
            if node.operator is Operator.SIGN_EXTEND:
                return self.render_signed(node.operands[0])
            if signed := self._render_signed_arithmetic(node):
                return signed
        return super().render_value(assignment)

    def _render_signed_arithmetic(self, node: Node) -> Expression | None:
        """Return None unless `node` is arithmetic on sign extensions and constants alone."""
        if node.operator not in ARITHMETIC:
            return None
        operands = []
        for operand_id in node.operands:
            operand = self.graph.nodes[operand_id]
            if operand_id in self.references.bits:
                return None
            if operand.operator in (Operator.SIGN_EXTEND, Operator.CONSTANT):
                operands.append(self.render_signed(operand_id))
            elif nested := self._render_signed_arithmetic(operand):
                operands.append(nested)
            else:
                return None
        return syntax.join_operands(INFIX_SYMBOLS[node.operator], operands)

    def _render_arithmetic_shift(self, node: Node) -> Expression:
        word = syntax.enclose_expression("$signed(", self.render_sized(node.operands[0]), ")")
        return syntax.join_operands(">>>", [word, self.render_operand(node.operands[1])])

    def render_special(self, node: Node) -> Expression:
        word_id = node.operands[0]
        match node.operator:
            case Operator.REDUCE_XOR:
                parity = syntax.apply_unary("^", self.render_sized(word_id))
                return parity._replace(operator=_REDUCTION)
            case Operator.SHIFT_RIGHT_ARITHMETIC:
                shift = self._render_arithmetic_shift(node)
                return syntax.enclose_expression("$unsigned(", shift, ")")
            case Operator.SIGN_EXTEND:
                top = self.references.get_parts(word_id)[-1]
                assert isinstance(top, BitRange)
                sign = self.render_range(BitRange(top.signal, top.offset + top.width - 1, 1)).text
                width = self.graph.get_width(word_id)
                if width == 1:
                    return syntax.create_primary(f"{{{node.width}{{{sign}}}}}")
                word = self.render_sized(word_id).text
                return syntax.create_primary(f"{{{{{node.width - width}{{{sign}}}}}, {word}}}")
        return self._render_rotation(node)

    def _render_rotation(self, node: Node) -> Expression:
        word, distance = map(self.render_operand, node.operands)
        width = syntax.create_primary(str(node.width))
        if 1 << self.graph.get_width(node.operands[1]) > node.width + 1:
            distance = syntax.join_operands("%", [distance, width])
        complement = syntax.join_operands("-", [width, distance])
        symbols = ("<<", ">>") if node.operator is Operator.ROTATE_LEFT else (">>", "<<")
        shifts = [
            syntax.join_operands(symbols[0], [word, distance]),
            syntax.join_operands(symbols[1], [word, complement]),
        ]
        return syntax.join_operands("|", shifts)
