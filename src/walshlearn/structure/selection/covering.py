"""Cover all examples with pieces, each fitted on a subcube of control inputs."""

import numpy as np

from walshlearn.structure.arithmetic.differences import (
    LINEAR_SEARCH,
    QUADRATIC_SEARCH,
    ROBUST_LINEAR_SEARCH,
    WordSearch,
)
from walshlearn.structure.bitwise import fit_gates
from walshlearn.structure.queries import Examples, Task
from walshlearn.structure.selection.consensus import (
    find_constant_piece,
    find_linear_piece,
    find_routing_piece,
)
from walshlearn.structure.selection.controls import Control, ControlFinder
from walshlearn.structure.selection.fitting import (
    count_gate_operands,
    enlarge_subcube,
    find_existing_piece,
    fit_piece,
)
from walshlearn.structure.selection.pieces import MAX_UNSPECIFIED, Piece, PieceGroup
from walshlearn.structure.selection.shifts import ShiftLearner
from walshlearn.structure.subcubes import Subcube, SubcubeSampler

_MAX_DEPTH = 12
_MAX_STEPS = 96
_MIN_FIRST_PIECE_WIDTH = 6
"""A first piece with a polynomial this wide defines the group, whatever else is unexplained."""

_MAX_RARE_PIECES = 4
_MIN_RARE_EXAMPLES = 20
_PROBED_CONFLICTS = 2
_MIN_DATA_OUTPUTS = 4
_QUERIES_PER_DATA_OUTPUT = 60
_QUERIES_PER_CONSTANT_OUTPUT = 150
_MAX_CONSENSUS_FAILURES = 4


class PieceFinder:
    """Descend a tree of subcubes towards unmatched examples, until a piece fits.

    The tree only locates pieces. Each piece extends to all inputs, and the selector is fitted
    afterwards, so the tree need not be complete or minimal.
    """

    def __init__(
        self,
        group: PieceGroup,
        sampler: SubcubeSampler,
        controls: ControlFinder,
        nearby_outputs: list[int],
    ) -> None:
        """Set up the search. Polynomials may add `nearby_outputs` to `group`."""
        self._group = group
        self._sampler = sampler
        self._controls = controls
        self._nearby_outputs = nearby_outputs
        self._shifts = ShiftLearner(group, sampler)
        self._splits: dict[Subcube, Control] = {}
        self._unexplained: dict[Subcube, list[int]] = {}
        self._refuted_pieces: dict[Subcube, Piece] = {}
        self._probed_pieces: set[Piece] = set()
        self._step_count = 0
        self._rare_count = 0
        self._consensus_failure_count = 0

    def cover_examples(self) -> Task[bool]:
        """Add pieces until each cached example has one, and return whether that succeeded."""
        group = self._group
        while len((unmatched := group.get_unmatched_examples()).inputs):
            yield from group.context.cache.check_deadline()
            self._step_count += 1
            if self._step_count > _MAX_STEPS:
                return False
            is_outside = np.ones(len(unmatched.inputs), np.bool_)
            for piece in group.pieces:
                for subcube in piece.subcubes:
                    is_outside &= ~subcube.contains_rows(unmatched.inputs)
            if not is_outside.any():
                yield from self._resolve_conflicts(unmatched)
                continue
            outside = unmatched.select_rows(is_outside)
            if not (yield from self._descend_tree(outside)):
                return False
        return True

    def _descend_tree(self, targets: Examples) -> Task[bool]:
        subcube = Subcube()
        if (yield from self._visit_subcube(subcube, LINEAR_SEARCH)):
            return True
        while len(subcube.literals) < _MAX_DEPTH:
            outputs = self._unexplained[subcube]
            if subcube not in self._splits:
                control = yield from self._controls.probe_known_controls(subcube, outputs)
                if control is None:
                    if (subcube.literals or subcube in self._refuted_pieces) and (
                        yield from self._try_piece(subcube, QUADRATIC_SEARCH)
                    ):
                        return True
                    ranking = yield from self._controls.scan_inputs(subcube, outputs)
                    if not ranking:
                        return (yield from self._try_piece(subcube, None))
                    control = ranking[0]
                self._splits[subcube] = control
            control = self._splits[subcube]
            if not control.is_steady and (yield from self._add_consensus_piece()):
                return True
            children = [subcube.fix_input(control.index, value) for value in (False, True)]
            counts = {child: int(child.contains_rows(targets.inputs).sum()) for child in children}
            children = [child for child in children if 2 * counts[child] >= max(counts.values())]
            search = LINEAR_SEARCH if control.is_steady else ROBUST_LINEAR_SEARCH
            for child in dict.fromkeys([*children, *counts]):
                if counts[child] and (yield from self._visit_subcube(child, search)):
                    return True
            if len(children) > 1 and not control.is_steady:
                first = yield from self._controls.measure_impurity(children[0], outputs)
                if (yield from self._controls.measure_impurity(children[1], outputs)) < first:
                    children.reverse()
            subcube = children[0]
        return False

    def _add_consensus_piece(self) -> Task[bool]:
        group = self._group
        piece = yield from find_constant_piece(group, self._sampler)
        if piece is not None and not group.pieces:
            group.context.reward_evidence(len(piece.gates), _QUERIES_PER_CONSTANT_OUTPUT)
        while piece is None and self._consensus_failure_count < _MAX_CONSENSUS_FAILURES:
            attempt = self._consensus_failure_count
            piece = yield from find_routing_piece(group, self._sampler, attempt)
            piece = piece or (yield from find_linear_piece(group, self._sampler, attempt))
            self._consensus_failure_count += piece is None
        if piece is not None:
            yield from self._add_piece(piece)
        return piece is not None

    def _visit_subcube(self, subcube: Subcube, search: WordSearch) -> Task[bool]:
        """Return whether `subcube` is new and has a piece, which is then recorded."""
        if subcube in self._unexplained:
            return False
        if piece := (yield from find_existing_piece(self._group, self._sampler, subcube)):
            piece.subcubes.append(subcube)
            return True
        return (yield from self._try_piece(subcube, search))

    def _try_piece(self, subcube: Subcube, search: WordSearch | None) -> Task[bool]:
        """Add a piece if it explains enough outputs. With no `search`, half are enough."""
        group = self._group
        piece = yield from fit_piece(group, self._sampler, subcube, search, self._nearby_outputs)
        if (refuted := self._refuted_pieces.get(subcube)) and len(piece.polynomials) <= len(
            refuted.polynomials
        ):
            return False
        unexplained = group.get_unspecified_outputs(piece)
        arithmetic_count = sum(len(item.word) for item in piece.polynomials)
        is_first_piece = not group.pieces and arithmetic_count >= _MIN_FIRST_PIECE_WIDTH
        half_count = len(group.output_indices) // 2
        max_count = half_count if search is None else min(MAX_UNSPECIFIED, half_count)
        if len(unexplained) > max_count and not is_first_piece:
            self._unexplained.setdefault(subcube, unexplained)
            return False
        fanouts = count_gate_operands(piece.gates)
        gating = [index for index in self._controls.known_controls if fanouts[index] > 1]
        if gating and subcube not in self._unexplained:
            self._unexplained[subcube] = group.output_indices
            self._splits[subcube] = Control(gating[0], 0.0, is_steady=True)
            return False
        if not group.pieces and len(unexplained) > MAX_UNSPECIFIED:
            group.output_indices = sorted(piece.specified_outputs)
        yield from self._add_piece(piece)
        return True

    def _add_piece(self, piece: Piece) -> Task[None]:
        group = self._group
        new_outputs = sorted(piece.specified_outputs - set(group.output_indices))
        if new_outputs:
            for other in group.pieces:
                other.gates |= fit_gates(group.get_matched_examples(other), new_outputs)
            group.output_indices = sorted(group.output_indices + new_outputs)
            group.clear_matches()
        if piece.polynomials and not group.polynomials:
            self._consensus_failure_count = 0
        group.pieces.append(piece)
        data_count = len({gate for gate in piece.gates.values() if gate.inputs})
        if data_count >= _MIN_DATA_OUTPUTS:
            group.context.reward_evidence(data_count, _QUERIES_PER_DATA_OUTPUT)
        if data_count and piece.subcubes and not piece.polynomials:
            yield from enlarge_subcube(group, self._sampler, piece)
            yield from self._shifts.generalize_piece(piece)

    def _resolve_conflicts(self, unmatched: Examples) -> Task[None]:
        """Handle examples that contradict the piece of their own subcube."""
        group = self._group
        piece, subcube = next(
            (piece, subcube)
            for piece in group.pieces
            for subcube in piece.subcubes
            if subcube.contains_rows(unmatched.inputs).any()
        )
        rows = subcube.contains_rows(unmatched.inputs)
        conflicts = unmatched.select_rows(rows)
        mismatches = piece.find_mismatches(group.context.graph, conflicts, group.output_indices)
        wrong_outputs = np.array(group.output_indices)[mismatches.any(axis=0)].tolist()
        if len(wrong_outputs) <= MAX_UNSPECIFIED:
            piece.unspecified.update(wrong_outputs)
            group.clear_matches()
            return
        gates = fit_gates(conflicts, group.output_indices)
        is_constant = not any(gate.inputs for gate in gates.values())
        is_determined = is_constant or len(conflicts.inputs) >= _MIN_RARE_EXAMPLES
        is_complete = len(gates) == len(group.output_indices)
        if is_complete and is_determined and self._rare_count < _MAX_RARE_PIECES:
            self._rare_count += 1
            group.pieces.append(Piece(gates=gates))
        elif len(conflicts.inputs) < _MIN_RARE_EXAMPLES and piece not in self._probed_pieces:
            self._probed_pieces.add(piece)
            free_indices = self._sampler.get_free_indices(subcube)
            yield from self._sampler.query_flips(conflicts.inputs[:_PROBED_CONFLICTS], free_indices)
        else:
            self._refuted_pieces[subcube] = piece
            piece.subcubes.remove(subcube)
            self._unexplained[subcube] = wrong_outputs
