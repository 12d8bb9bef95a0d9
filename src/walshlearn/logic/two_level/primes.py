"""The search for one polarity's cover, with a SAT solver in place of a truth table.

A greedy cover of prime implicants comes first. Iterated consensus then adds the other primes, and
a covering problem selects among them, as in the Quine-McCluskey method.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from walshlearn.bits import sampling
from walshlearn.bits.matrix import ALL_ONES, BitMatrix, allocate_zero_words
from walshlearn.bits.runtime import BoolArray, WordArray
from walshlearn.logic.circuit import Circuit
from walshlearn.logic.two_level.cover import (
    Cover,
    Product,
    SignMatrix,
    compute_containment,
    decode_product,
    encode_products,
)
from walshlearn.logic.two_level.set_cover import solve_set_cover
from walshlearn.logic.two_level.solver import CoverLimitError, SetSolver, StepBudget

_MAX_IMPROVED_PRODUCTS = 400
_MAX_PRIMES = 1500
_MAX_COVERING_ROWS = 3000
_SAMPLE_WORDS = 4


class CoverSearch:
    """Covers a function's on-set or, if `is_inverted`, its off-set.

    Args:
        circuit: Its two outputs are the on-set and the off-set. Other inputs are don't-cares.
        is_inverted: The polarity.
        budget: Every method raises CoverLimitError once it is spent.

    Attributes:
        products: The primes so far.
        is_complete: Whether they cover the set.
    """

    def __init__(self, circuit: Circuit, is_inverted: bool, budget: StepBudget) -> None:
        self.products: list[Product] = []
        self.is_complete = False
        self._circuit = circuit
        self._is_inverted = is_inverted
        self._budget = budget
        self._on_literal = int(circuit.outputs[int(is_inverted)])
        self._off_literal = int(circuit.outputs[int(not is_inverted)])
        self._off_set = SetSolver(circuit, self._off_literal, budget)
        sample = sampling.sample_uniform(np.random.default_rng(0), circuit.n, 64 * _SAMPLE_WORDS)
        self._random_words = sample.words[:, :_SAMPLE_WORDS]
        self._greedy_primes = self._generate_primes(self._on_literal, ())

    def add_product(self) -> None:
        """Add a prime that covers a further minterm, or set `is_complete`."""
        if (product := next(self._greedy_primes, None)) is None:
            self.is_complete = True
        else:
            self.products.append(product)

    def build_irredundant_cover(self) -> Cover:
        """Return the complete greedy cover, without its redundant products."""
        return Cover(self._remove_redundant(self.products), self._is_inverted, is_minimum=False)

    def improve_cover(self, cover: Cover) -> Cover:
        """Return a minimum cover or, past the limits, one that is no worse than `cover`."""
        if len(cover.products) > _MAX_IMPROVED_PRODUCTS:
            return cover
        if all(map(self._is_essential, cover.products)):
            return replace(cover, is_minimum=True)
        with suppress(CoverLimitError):
            primes, has_all_primes = self._collect_primes(cover.products)
            matrix = self._build_covering_matrix(primes)
            indices, is_minimum = solve_set_cover(matrix, np.array([*map(len, primes)], np.int64))
            products = [primes[index] for index in indices]
            # The matrix may lack rows, and then its solution may miss minterms.
            missing = list(self._generate_primes(self._on_literal, products))
            is_minimum &= has_all_primes and not missing
            selected = Cover(
                self._remove_redundant(products + missing), self._is_inverted, is_minimum
            )
            return min(selected, cover, key=lambda each: each.cost)
        return cover

    def _is_essential(self, prime: Product) -> bool:
        """Return whether a random minterm shows that every cover needs `prime`.

        It does if flipping any input of `prime` leads from the on-set into the off-set.
        """
        on_words, off_words = self._simulate_flips(prime)
        return bool(np.bitwise_and.reduce([on_words[-1], *off_words[:-1]]).any())

    def _expand_implicant(self, product: Product) -> Product:
        """Return a prime that contains `product`.

        Simulation shows most of the literals that it needs, much faster than the solver would.
        """
        core = self._off_set.find_core(product)
        assert core is not None
        is_needed = self._simulate_flips(core)[1].any(axis=1).tolist()
        needed = [literal for literal, flag in zip(core, is_needed, strict=False) if flag]
        candidates = [literal for literal in core if literal not in needed]
        while candidates:
            literal = candidates.pop()
            if (core := self._off_set.find_core(needed + candidates)) is None:
                needed.append(literal)
            else:
                candidates = [each for each in candidates if each in core]
        return tuple(sorted(needed, key=abs))

    def _simulate_flips(self, product: Product) -> tuple[WordArray, WordArray]:
        """Return which of some random minterms of `product` are in the on-set, and the off-set.

        Each result has the shape (len(product) + 1, words). In row k, literal k is complemented.
        """
        block_count = len(product) + 1
        literals = np.array(product, np.int64)
        indices = np.abs(literals) - 1
        blocks = np.repeat(self._random_words[:, None], block_count, axis=1)
        blocks[indices] = np.where(literals > 0, ALL_ONES, np.uint64(0))[:, None, None]
        blocks[indices, np.arange(len(product))] ^= ALL_ONES
        word_count = block_count * _SAMPLE_WORDS
        words = allocate_zero_words(self._circuit.n, 64 * word_count)
        words[:, :word_count] = blocks.reshape(-1, word_count)
        outputs = self._circuit.simulate(BitMatrix(words, 64 * word_count)).words[:, :word_count]
        sets = outputs.reshape(2, block_count, _SAMPLE_WORDS)
        return sets[int(self._is_inverted)], sets[int(not self._is_inverted)]

    def _generate_primes(self, literal: int, known: Sequence[Product]) -> Iterator[Product]:
        """Yield primes until they and `known` cover the set where the AIG `literal` is true."""
        uncovered = SetSolver(self._circuit, literal, self._budget)
        for product in known:
            uncovered.exclude_product(product)
        while (minterm := uncovered.find_minterm()) is not None:
            prime = self._expand_implicant(minterm)
            uncovered.exclude_product(prime)
            yield prime

    def _remove_redundant(self, products: Sequence[Product]) -> tuple[Product, ...]:
        """Drop, from the longest on, each product whose minterms the others cover."""
        ordered = sorted(products, key=len, reverse=True)
        on_set = SetSolver(self._circuit, self._on_literal, self._budget)
        # Selector k excludes the products from k on.
        selectors = on_set.add_variables(len(ordered) + 1)
        for index, product in enumerate(ordered):
            on_set.exclude_product([selectors[index], *product])
            on_set.exclude_product([selectors[index], -selectors[index + 1]])
        kept = []
        for index, product in enumerate(ordered):
            on_set.exclude_product([selectors[index]])
            if on_set.intersects_product([selectors[index + 1], *product]):
                kept.append(product)
                on_set.exclude_product(product)
        return tuple(kept)

    def _collect_primes(self, initial: Sequence[Product]) -> tuple[list[Product], bool]:
        """Return `initial` and up to `_MAX_PRIMES` primes in all, and whether no other exists."""
        input_count = self._circuit.n
        primes = list(initial)
        signs = np.zeros((_MAX_PRIMES, input_count), np.float32)
        signs[: len(primes)] = encode_products(primes, input_count)
        # Consensus finds every prime only from a cover that includes the don't-cares.
        dont_care_primes = self._generate_primes(self._off_literal ^ 1, initial)
        index = 0
        while True:
            if index < len(primes):
                new_primes = self._generate_consensus_primes(signs[: len(primes)], index)
                index += 1
            elif (prime := next(dont_care_primes, None)) is not None:
                new_primes = iter([] if prime in primes else [prime])
            else:
                return primes, True
            for prime in new_primes:
                if len(primes) == _MAX_PRIMES:
                    return primes, False
                signs[len(primes)] = encode_products([prime], input_count)[0]
                primes.append(prime)

    def _generate_consensus_primes(self, signs: SignMatrix, index: int) -> Iterator[Product]:
        """Yield new primes that contain the consensus of row `index` with each earlier row."""
        earlier = signs[:index]
        is_adjacent = np.count_nonzero(earlier * signs[index] < 0, axis=1) == 1
        candidates = np.sign(earlier[is_adjacent] + signs[index])
        candidates = candidates[~compute_containment(candidates, signs).any(axis=1)]
        while len(candidates):
            shortest = candidates[np.abs(candidates).sum(axis=1).argmin()]
            prime = self._expand_implicant(decode_product(shortest))
            prime_signs = encode_products([prime], self._circuit.n)
            candidates = candidates[~compute_containment(candidates, prime_signs)[:, 0]]
            yield prime

    def _build_covering_matrix(self, primes: Sequence[Product]) -> BoolArray:
        """Return, for each minterm that lies in a minimal set of `primes`, that set as a row."""
        signs = encode_products(primes, self._circuit.n)
        on_set = SetSolver(self._circuit, self._on_literal, self._budget)
        # A prime's indicator is true wherever the prime is.
        indicators = np.array(on_set.add_variables(len(primes)), np.int64)
        for indicator, prime in zip(indicators.tolist(), primes, strict=True):
            on_set.exclude_product([-indicator, *prime])
        on_set.prefer_literals((-indicators).tolist())
        rows: list[BoolArray] = []
        while len(rows) < _MAX_COVERING_ROWS and (minterm := on_set.find_minterm()) is not None:
            while minterm is not None:
                row = compute_containment(encode_products([minterm], self._circuit.n), signs)[0]
                on_set.exclude_product(indicators[row].tolist())
                minterm = on_set.find_minterm((-indicators[~row]).tolist())
            rows.append(row)
        return np.array(rows, np.bool_).reshape(len(rows), len(primes))
