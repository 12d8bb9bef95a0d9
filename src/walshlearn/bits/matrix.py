"""Bit-sliced matrices: each input or output is a column, stored as an array of 64-bit words."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from walshlearn.bits.allocation import allocate_aligned
from walshlearn.bits.runtime import (
    BoolArray,
    IntArray,
    WordArray,
    compile_kernel,
    map_chunks,
)
from walshlearn.utils.errors import InputError

TILE_WORDS = 8
"""Words that kernels process at once. Each column is padded to a multiple of it."""
ALL_ONES = np.uint64(2**64 - 1)


def allocate_words(column_count: int, row_count: int) -> WordArray:
    """Return uninitialized `words` for a BitMatrix, for a kernel that writes all of them."""
    word_count = -(-row_count // (64 * TILE_WORDS)) * TILE_WORDS
    return allocate_aligned((column_count, word_count), np.uint64)


def allocate_zero_words(column_count: int, row_count: int) -> WordArray:
    """Return zeroed `words` for a BitMatrix."""
    words = allocate_words(column_count, row_count)
    words.fill(0)
    return words


class BitMatrix:
    """A Boolean matrix with one row for each input vector, packed by column.

    The bit in row r and column c is `words[c, r // 64] >> (r % 64) & 1`.

    Attributes:
        words: C-contiguous uint64 of shape (column_count, a multiple of TILE_WORDS). The
            constructor clears its bits past `row_count`, in place.
        row_count: The number of rows.
    """

    __slots__ = ("row_count", "words")

    def __init__(self, words: WordArray, row_count: int) -> None:
        self.words = words
        self.row_count = row_count
        full_word_count = row_count // 64
        if full_word_count < words.shape[1]:
            words[:, full_word_count] &= np.uint64((1 << row_count % 64) - 1)
            words[:, full_word_count + 1 :] = 0

    @property
    def column_count(self) -> int:
        return len(self.words)

    @classmethod
    def create_zeros(cls, column_count: int, row_count: int) -> Self:
        """Return a matrix of zeros."""
        return cls(allocate_zero_words(column_count, row_count), row_count)

    @classmethod
    def from_array(cls, array: BoolArray) -> Self:
        """Pack a bool array of shape (row_count, column_count)."""
        if array.T.flags.c_contiguous:
            return cls.from_columns(array.T)
        row_count, column_count = array.shape
        words = allocate_words(column_count, row_count)
        source = np.ascontiguousarray(array).view(np.uint8)
        map_chunks(_pack_rows, words.shape[1], TILE_WORDS, array.size // 2, source, words)
        return cls(words, row_count)

    @classmethod
    def from_columns(cls, columns: BoolArray) -> Self:
        """Pack a bool array of shape (column_count, row_count)."""
        words = allocate_zero_words(*columns.shape)
        packed = np.packbits(columns, axis=1, bitorder="little")
        words.view(np.uint8)[:, : packed.shape[1]] = packed
        return cls(words, columns.shape[1])

    @classmethod
    def from_bit_string(cls, bits: str) -> Self:
        """Return the matrix of one row that `bits` gives, column 0 first."""
        return cls.from_array(np.array([[bit == "1" for bit in bits]], np.bool_))

    @classmethod
    def concatenate_rows(cls, matrices: Sequence[Self]) -> Self:
        """Return the rows of all `matrices`, in order. A single matrix is not copied."""
        if len(matrices) == 1:
            return matrices[0]
        row_count = sum(matrix.row_count for matrix in matrices)
        words = allocate_zero_words(matrices[0].column_count, row_count)
        offset = 0
        for matrix in matrices:
            _copy_bits(matrix.words, 0, words, offset, matrix.row_count)
            offset += matrix.row_count
        return cls(words, row_count)

    def slice_rows(self, start: int, stop: int) -> Self:
        """Return rows `start` to `stop`, clipped as a slice is. The full range is not copied."""
        row_count = max(min(stop, self.row_count) - start, 0)
        if row_count == self.row_count:
            return self
        words = allocate_zero_words(self.column_count, row_count)
        _copy_bits(self.words, start, words, 0, row_count)
        return type(self)(words, row_count)

    def to_array(self) -> BoolArray:
        """Return a new bool array of shape (row_count, column_count)."""
        array = np.empty((self.row_count, self.column_count), np.uint8)
        map_chunks(
            _unpack_rows, self.words.shape[1], TILE_WORDS, array.size // 2, self.words, array
        )
        return array.view(np.bool_)

    def select_rows(self, row_indices: IntArray) -> Self:
        """Return a matrix of the rows at `row_indices`, in that order."""
        words = allocate_words(self.column_count, len(row_indices))
        indices = np.ascontiguousarray(row_indices, np.int64)
        assert not len(indices) or 0 <= indices.min() <= indices.max() < self.row_count
        map_chunks(
            _gather_rows,
            self.column_count,
            1,
            2 * self.column_count * len(indices),
            self.words,
            indices,
            words,
        )
        return type(self)(words, len(indices))

    def unpack_rows(self, row_indices: IntArray) -> BoolArray:
        """Return the rows at `row_indices` as bools of shape (len(row_indices), column_count)."""
        return self.select_rows(row_indices).to_array()

    def to_row_keys(self) -> NDArray[np.void]:
        """Return each row as `column_count // 8 + 1` bytes, with column 0 in the highest bit."""
        keys = np.zeros((self.row_count, self.column_count // 8 + 1), np.uint8)
        keys[:, : -(-self.column_count // 8)] = np.packbits(self.to_array(), axis=1)
        return keys.view(f"V{keys.shape[1]}").ravel()

    def get_column(self, index: int) -> BoolArray:
        """Return column `index` as a bool array of shape (row_count,)."""
        packed = self.words[index].view(np.uint8)
        return np.unpackbits(packed, count=self.row_count, bitorder="little").view(np.bool_)

    def format_row(self, row: int) -> str:
        """Return the row at index `row` as a bit string, column 0 first."""
        return "".join(map(str, self.words[:, row // 64] >> np.uint64(row % 64) & np.uint64(1)))


def pack_inputs(x: ArrayLike, input_count: int) -> BitMatrix:
    """Validate and pack a user's array.

    Args:
        x: Zeros and ones, of shape (rows, input_count).
        input_count: The expected number of columns.

    Raises:
        InputError: If `x` has another shape, or a value other than 0 and 1.
    """
    array = np.asarray(x)
    if array.ndim != 2 or array.shape[1] != input_count:
        raise InputError(f"x must have shape (rows, {input_count}), not {array.shape}")
    if array.dtype == np.bool_:
        return BitMatrix.from_array(array)
    is_one = array == 1
    if np.count_nonzero(is_one) + np.count_nonzero(array == 0) != array.size:
        row, column = np.argwhere(~is_one & (array != 0))[0]
        raise InputError(
            f"x must hold only 0 and 1, but x[{row}, {column}] is {array[row, column]}"
        )
    return BitMatrix.from_array(is_one)


@compile_kernel
def _pack_rows(array: NDArray[np.uint8], words: WordArray, start: int, stop: int) -> None:
    """Transpose `array` into `words[:, start:stop]`, one tile at a time."""
    row_count, column_count = array.shape
    tile = allocate_aligned((TILE_WORDS, column_count), np.uint64)
    for first_word in range(start, stop, TILE_WORDS):
        for word in range(TILE_WORDS):
            for column in range(column_count):
                tile[word, column] = 0
        for row in range(64 * first_word, min(64 * (first_word + TILE_WORDS), row_count)):
            source = array[row]
            target = tile[row // 64 - first_word]
            shift = np.uint64(row % 64)
            for column in range(column_count):
                target[column] |= np.uint64(source[column] != 0) << shift
        for column in range(column_count):
            for word in range(TILE_WORDS):
                words[column, first_word + word] = tile[word, column]


@compile_kernel
def _unpack_rows(words: WordArray, array: NDArray[np.uint8], start: int, stop: int) -> None:
    """Transpose `words[:, start:stop]` into `array`, one tile at a time."""
    row_count, column_count = array.shape
    tile = allocate_aligned((8 * TILE_WORDS, column_count), np.uint8)
    for first_word in range(start, stop, TILE_WORDS):
        for column in range(column_count):
            for word in range(TILE_WORDS):
                value = words[column, first_word + word]
                for byte in range(8):
                    tile[8 * word + byte, column] = value >> np.uint64(8 * byte)
        for row in range(64 * first_word, min(64 * (first_word + TILE_WORDS), row_count)):
            source = tile[row // 8 - 8 * first_word]
            target = array[row]
            bit = np.uint8(1 << row % 8)
            for column in range(column_count):
                target[column] = np.uint8(source[column] & bit) != 0


@compile_kernel
def _gather_rows(
    source: WordArray, row_indices: IntArray, target: WordArray, start: int, stop: int
) -> None:
    """Copy the rows at `row_indices` into `target`, for columns `start` to `stop`."""
    for column in range(start, stop):
        words = source[column]
        for first_row in range(0, len(row_indices), 64):
            word = np.uint64(0)
            word_rows = row_indices[first_row : first_row + 64]
            for bit_index in range(len(word_rows)):
                row = np.uint64(word_rows[bit_index])
                bit = words[row >> np.uint64(6)] >> (row & np.uint64(63)) & np.uint64(1)
                word |= bit << np.uint64(bit_index)
            target[column, first_row // 64] = word


@compile_kernel
def _copy_bits(
    source: WordArray, start: int, target: WordArray, offset: int, row_count: int
) -> None:
    """OR `row_count` rows of `source`, from `start` on, into zero rows of `target` at `offset`."""
    source_shift = np.uint64(start % 64)
    target_shift = np.uint64(offset % 64)
    word_count = (row_count + 63) // 64
    one = np.uint64(1)
    max_shift = np.uint64(63)
    if word_count == 0:
        return
    buffer = allocate_aligned(word_count, np.uint64)
    for column in range(len(source)):
        source_words = source[column, start // 64 :]
        target_words = target[column, offset // 64 :]
        for word in range(word_count):
            buffer[word] = source_words[word] >> source_shift
        # Two shifts, because one shift by 64 is undefined.
        for word in range(min(word_count, len(source_words) - 1)):
            buffer[word] |= source_words[word + 1] << one << (max_shift - source_shift)
        buffer[word_count - 1] &= ALL_ONES >> np.uint64(-row_count % 64)
        for word in range(word_count):
            target_words[word] |= buffer[word] << target_shift
        for word in range(min(word_count, len(target_words) - 1)):
            target_words[word + 1] |= buffer[word] >> one >> (max_shift - target_shift)
