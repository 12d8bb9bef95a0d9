"""How kernels are compiled, and how they are spread over the cores.

Kernels are serial and release the GIL. Numba's own `parallel=True` is not used: it aborts in a
forked child or under two calling threads, and its sums vary with the number of threads.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, wraps
from typing import Any, cast

import numba
import numpy as np
from numba import extending
from numpy.typing import NDArray

from walshlearn.bits.compilation import compile_with_cache

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
WordArray = NDArray[np.uint64]
BoolArray = NDArray[np.bool_]


# Submitting a task to a thread takes tens of microseconds, so a chunk must take longer.
_MIN_CHUNK_CYCLES = 1 << 20
_MAX_CHUNK_COUNT = 64
# Interpreting this many array elements takes some milliseconds.
_MAX_INTERPRETED_ELEMENTS = 1 << 13
_thread_state = threading.local()


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call, and cache the machine code on disk."""
    return cast(Function, compile_with_cache(function))


def compile_nonallocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Do as `compile_kernel` does, for a `function` that creates and returns no array.

    It and its helpers keep no reference counts, which are costly in calls that pass many arrays.
    """
    return cast(Function, compile_with_cache(function, _nrt=False))


def compile_linear_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Do as `compile_kernel` does, but interpret the first calls while their arrays are small.

    So a small job never compiles `function`. It must be valid Python with the same result, take
    time linear in the size of its arguments, and not be called from other kernels.
    """
    kernel = compile_with_cache(function)
    remaining_elements = _MAX_INTERPRETED_ELEMENTS

    @wraps(function)
    def run_kernel(*arguments: Any) -> Any:
        nonlocal remaining_elements
        if remaining_elements > 0:
            remaining_elements -= sum(map(np.size, arguments))
        return (function if remaining_elements > 0 else kernel)(*arguments)

    return cast(Function, run_kernel)


def register_jitable[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels as well as from Python."""
    return cast(Function, extending.register_jitable(function))


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "walshlearn")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_thread_pool.cache_clear)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed on all cores.

    A nested call runs on the calling thread. An exception on any thread reaches the caller.
    """
    queue = deque(enumerate(items))
    worker_count = min(numba.config.NUMBA_NUM_THREADS, len(queue)) - 1
    if worker_count < 1 or getattr(_thread_state, "is_busy", False):
        return [function(item) for _, item in queue]
    results: list[Any] = [None] * len(queue)

    def drain_queue() -> None:
        _thread_state.is_busy = True
        try:
            while True:
                try:
                    index, item = queue.popleft()
                except IndexError:
                    return
                results[index] = function(item)
        finally:
            queue.clear()
            _thread_state.is_busy = False

    futures = []
    # Once the main thread has ended, the pool rejects tasks, but other threads may still call.
    with suppress(RuntimeError):
        futures = [_get_thread_pool().submit(drain_queue) for _ in range(worker_count)]
    try:
        drain_queue()
    finally:
        started_futures = [future for future in futures if not future.cancel()]
        wait(started_futures)
    for future in started_futures:
        future.result()
    return results


def map_chunks[Result](
    function: Callable[..., Result], size: int, alignment: int, cycle_count: int, *arguments: Any
) -> list[Result]:
    """Call `function(*arguments, start, stop)` in parallel on chunks of `range(size)`.

    Chunk boundaries never depend on the thread count, so partial sums are the same on any machine.

    Args:
        function: A kernel that releases the GIL.
        size: The length of the range.
        alignment: Each `start` is a multiple of this.
        cycle_count: The estimated cost of the whole range, which sets the number of chunks.
        *arguments: The leading arguments of `function`.

    Returns:
        The result for each chunk, in order.
    """
    chunk_count = min(cycle_count // _MIN_CHUNK_CYCLES, _MAX_CHUNK_COUNT)
    if chunk_count < 2:
        return [function(*arguments, 0, size)]
    # Three chunks would leave one of two cores idle for a third of the time.
    chunk_count = 1 << chunk_count.bit_length() - 1
    chunk_size = -(-size // (chunk_count * alignment)) * alignment
    return map_in_threads(
        lambda start: function(*arguments, start, min(start + chunk_size, size)),
        range(0, size, chunk_size),
    )
