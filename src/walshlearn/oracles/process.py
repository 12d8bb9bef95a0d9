"""An oracle that is a child process."""

import os
import queue
import subprocess
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic
from typing import IO, Any

from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray
from walshlearn.oracles import line_protocol
from walshlearn.oracles.adapters import Device
from walshlearn.oracles.line_protocol import ReplyError
from walshlearn.utils.errors import BoxError
from walshlearn.utils.formatting import escape_unprintable

_EXIT_TIMEOUT_SECONDS = 1.0
_READ_BYTES = 1 << 16
_MAX_QUEUED_CHUNKS = 256
_STDERR_TAIL_BYTES = 2000
_STDERR_TAIL_LINES = 8
# Its stdin closes when this process exits, even on SIGKILL. It then kills the child's group.
_WATCHDOG_SCRIPT = 'read _; kill -s KILL -- "-$0"'


class Command(Device):
    """A program that reads one line of n bits, and writes one line of bits or numbers.

    It starts at the first query and ends with the run. Each querying thread gets its own process.

    Args:
        command: A string for the shell, or a list of arguments that is run directly.
        n: The number of inputs.
        timeout: Seconds to wait for each reply.
        numbers: Whether a reply such as `10` is a number, not two bits.
        three_state: The indices of outputs that can be Z, if the first replies may not show it.
    """

    def __init__(
        self,
        command: str | Sequence[str],
        n: int,
        *,
        timeout: float = 10.0,
        numbers: bool = False,
        three_state: Sequence[int] = (),
    ) -> None:
        self.command = command
        self.n = n
        self.timeout = timeout
        self.reply_parser = line_protocol.ReplyParser(numbers, three_state)
        self._idle_children: deque[_ChildProcess] = deque()
        self._children: list[_ChildProcess] = []
        self._reuse_children = True

    def __call__(self, x: BoolArray) -> NDArray[Any]:
        """Return the outputs for `x` of shape (m, n), with shape (m,) or (m, outputs).

        Raises:
            BoxError: If the program cannot start, exits, times out or violates the line protocol.
        """
        try:
            child = self._idle_children.pop()
        except IndexError:
            child = _ChildProcess(self.command)
            self._children.append(child)
        queries = line_protocol.encode_queries(x)
        try:
            replies = child.exchange_lines(queries, len(x), self.timeout)
            outputs = self.reply_parser.parse_lines(replies)
        except ReplyError as error:
            child.stop_process(0)
            query = queries.splitlines()[error.row_index].decode()
            reply = b"".join(child.replies[error.row_index : error.row_index + 1])
            raise BoxError(
                f"the program's reply {error.cause}\n"
                f"  query: {query}\n"
                f"  reply: {line_protocol.format_reply(reply)}\n"
                f"  end of its standard error: {child.get_stderr_tail()}"
            ) from None
        except BaseException:
            child.stop_process(0)
            raise
        self._idle_children.append(child)
        if not self._reuse_children:
            self.close()
        return outputs

    def close(self) -> None:
        """Stop every child process."""
        while self._children:
            child = self._children.pop()
            # A child that is not idle belongs to an interrupted batch, so it is killed at once.
            child.stop_process(_EXIT_TIMEOUT_SECONDS if child in self._idle_children else 0)
        self._idle_children.clear()

    def __getstate__(self) -> dict[str, Any]:
        # A copy in another process is never closed, so it starts the program anew for each call.
        return vars(self) | {"_idle_children": deque(), "_children": [], "_reuse_children": False}


class _ChildProcess:
    """A running program, with one thread for each pipe so that a full pipe cannot deadlock.

    Attributes:
        replies: The lines of the last exchange. After a ReplyError they include the invalid one.
    """

    def __init__(self, command: str | Sequence[str]) -> None:
        try:
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                shell=isinstance(command, str),
                start_new_session=True,
            )
        except OSError as error:
            raise BoxError(f"cannot run {command!r}: {error.strerror}") from None
        self._watchdog = None
        if os.name == "posix":
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG_SCRIPT, str(self._process.pid)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self.replies: list[bytes] = []
        # In both queues, an empty chunk marks the end of the stream.
        self._stdin_queue = queue.SimpleQueue[bytes]()
        self._stdout_queue = queue.Queue[bytes](_MAX_QUEUED_CHUNKS)
        self._stderr_tail = b""
        self._is_stopped = False
        self._threads = [
            threading.Thread(target=self._write_stdin, args=[self._process.stdin], daemon=True),
            threading.Thread(target=self._read_stdout, args=[self._process.stdout], daemon=True),
            threading.Thread(target=self._read_stderr, args=[self._process.stderr], daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def exchange_lines(self, queries: bytes, query_count: int, timeout: float) -> list[bytes]:
        """Send `queries`, and return one reply line for each.

        Args:
            queries: LF-terminated lines.
            query_count: The number of those lines.
            timeout: Seconds to wait for each reply.

        Raises:
            ReplyError: If a reply is missing, too long or unrequested.
        """
        if not self._stdout_queue.empty() and (unrequested := self._stdout_queue.queue[0]):
            self.replies = [unrequested]
            raise ReplyError(0, "came before the query; it must print one line for each")
        self._stdin_queue.put(queries)
        self.replies = []
        partial_line = b""
        deadline = monotonic() + timeout
        while len(self.replies) < query_count:
            try:
                chunk = self._stdout_queue.get(timeout=max(deadline - monotonic(), 0))
            except queue.Empty:
                hint = "does it flush its output after each line?"
                cause = f"did not come within {timeout:g} s; {hint}"
                raise self._record_incomplete_reply(partial_line, cause) from None
            if not chunk:
                cause = f"did not come: it {self._describe_exit()}"
                raise self._record_incomplete_reply(partial_line, cause)
            *lines, partial_line = (partial_line + chunk).split(b"\n")
            if lines:
                self.replies += lines
                deadline = monotonic() + timeout
            if len(partial_line) > line_protocol.MAX_REPLY_BYTES:
                raise self._record_incomplete_reply(partial_line, "has no end of line")
        if len(self.replies) > query_count or partial_line:
            last_index = query_count - 1
            self.replies[last_index:] = [b"\n".join([*self.replies[last_index:], partial_line])]
            raise ReplyError(last_index, "has too many lines; it must print one for each query")
        return self.replies

    def get_stderr_tail(self) -> str:
        """Return the last lines of stderr, escaped and indented for an error message."""
        lines = self._stderr_tail.decode(errors="replace").strip().splitlines()
        tail = "".join(f"\n    {escape_unprintable(line)}" for line in lines[-_STDERR_TAIL_LINES:])
        return tail or "empty"

    def stop_process(self, timeout: float) -> None:
        """Close stdin, wait up to `timeout` seconds for an exit, and kill the process group."""
        if self._is_stopped:
            return
        self._is_stopped = True
        self._stdin_queue.put(b"")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        if self._watchdog:
            self._watchdog.communicate()
        self._process.kill()
        self._process.wait()
        # The reader thread may be blocked on a full queue.
        with suppress(queue.Empty):
            while self._stdout_queue.get_nowait():
                pass
        for thread in self._threads:
            thread.join(_EXIT_TIMEOUT_SECONDS)

    def _record_incomplete_reply(self, partial_line: bytes, cause: str) -> ReplyError:
        """Append `partial_line` to `replies`, and return the error for it."""
        self.replies.append(partial_line)
        return ReplyError(len(self.replies) - 1, cause)

    def _describe_exit(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_TIMEOUT_SECONDS)
        exit_code = self._process.returncode
        return "closed its output" if exit_code is None else f"exited with code {exit_code}"

    def _write_stdin(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            while unwritten := memoryview(self._stdin_queue.get()):
                while unwritten:
                    unwritten = unwritten[pipe.write(unwritten) :]

    def _read_stdout(self, pipe: IO[bytes]) -> None:
        with pipe:
            while not self._is_stopped and (chunk := pipe.read(_READ_BYTES)):
                self._stdout_queue.put(chunk)
        self._stdout_queue.put(b"")

    def _read_stderr(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read(_READ_BYTES):
                self._stderr_tail = (self._stderr_tail + chunk)[-_STDERR_TAIL_BYTES:]
