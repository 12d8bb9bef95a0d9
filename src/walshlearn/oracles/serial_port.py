"""An oracle that is a device on a serial port."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic, sleep
from typing import Any, Literal

from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray
from walshlearn.oracles import line_protocol
from walshlearn.oracles.adapters import Device
from walshlearn.oracles.line_protocol import ReplyError
from walshlearn.utils.errors import BoxError, InputError

if sys.platform == "win32":
    _PORT_ERRORS = (OSError,)
else:
    import termios

    _PORT_ERRORS = (OSError, termios.error)  # pyserial propagates termios.error from flush

_MAX_READ_TIMEOUT_SECONDS = 0.1
_LINE_ENDINGS = {"lf": b"\n", "cr": b"\r", "crlf": b"\r\n"}


class SerialPort(Device):
    """A device that reads one line of n bits, and replies with one line of bits or numbers.

    Learning from it needs `forbid=`, or `all_inputs_safe=True`. The port opens at the first query.

    Args:
        port: A device name, or a pyserial URL such as `socket://host:port`.
        n: The number of inputs.
        all_inputs_safe: Declares that no input can damage the device.
        baud: The baud rate.
        timeout: Seconds to wait for each reply.
        reset_wait: Seconds to wait after opening the port, for a board that restarts.
        settle: Seconds between a query's bits and its line ending, on which the board should
            read its outputs.
        in_flight: The maximum number of queries that await a reply.
        idle: A string of `n` bits that is sent last, also after a failure.
        numbers: Whether a reply such as `10` is a number, not two bits.
        three_state: The indices of outputs that can be Z, if the first replies may not show it.
        line_ending: Terminates each query.

    Raises:
        InputError: If an argument is out of range.
    """

    is_exclusive = True

    def __init__(
        self,
        port: str,
        n: int,
        *,
        all_inputs_safe: bool = False,
        baud: int = 115_200,
        timeout: float = 2.0,
        reset_wait: float = 2.0,
        settle: float = 0.0,
        in_flight: int = 1,
        idle: str | None = None,
        numbers: bool = False,
        three_state: Sequence[int] = (),
        line_ending: Literal["lf", "cr", "crlf"] = "lf",
    ) -> None:
        if line_ending not in _LINE_ENDINGS:
            raise InputError(f"line_ending must be 'lf', 'cr' or 'crlf', not {line_ending!r}")
        self._line_ending = _LINE_ENDINGS[line_ending]
        if idle is not None and (len(idle) != n or idle.strip("01")):
            raise InputError(f"idle must be a string of {n} bits, not {idle!r}")
        if in_flight < 1:
            raise InputError(f"in_flight must be at least 1, not {in_flight}")
        if timeout <= 0:
            raise InputError(f"timeout must be positive, not {timeout}")
        if min(reset_wait, settle) < 0:
            raise InputError(
                f"reset_wait and settle must be at least 0, not {reset_wait} and {settle}"
            )
        self.port = port
        self.n = n
        self.all_inputs_safe = all_inputs_safe
        self.idle = idle
        self.reply_parser = line_protocol.ReplyParser(numbers, three_state)
        self._baud = baud
        self._timeout = timeout
        self._reset_wait = reset_wait
        self._settle = settle
        self._in_flight = in_flight
        self._serial: Any = None
        self._read_buffer = b""
        self._partial_query = b""
        self._has_echo: bool | None = None  # None until the first reply

    def __call__(self, x: BoolArray) -> NDArray[Any]:
        """Return the outputs for `x` of shape (m, n), with shape (m,) or (m, outputs).

        Raises:
            BoxError: If the port fails, or a reply times out or violates the line protocol.
            InputError: If pyserial is not installed, or rejects the port's settings.
        """
        queries = line_protocol.encode_queries(x).splitlines()
        replies: list[bytes] = []
        try:
            self._open_port()
            sent_count = 0
            while len(replies) < len(queries):
                # Echoes of several queries could not be distinguished from their replies.
                window_size = self._in_flight if self._has_echo is False else 1
                while sent_count < min(len(replies) + window_size, len(queries)):
                    self._send_query(queries[sent_count])
                    sent_count += 1
                replies.append(self._read_reply(queries[len(replies)], len(replies)))
            if self._read_buffer.strip():
                replies[-1] += b"\n" + self._read_buffer
                raise ReplyError(len(replies) - 1, "has too many lines")
            return self.reply_parser.parse_lines(replies)
        except ReplyError as error:
            reply = line_protocol.format_reply([*replies, self._read_buffer][error.row_index])
            self.close()
            query = queries[error.row_index].decode()
            raise BoxError(
                f"{self.port}: the reply {error.cause}\n  query: {query}\n  reply: {reply}"
            ) from None
        except BaseException as error:
            self.close()
            if isinstance(error, _PORT_ERRORS):
                raise BoxError(f"{self.port}: {error}") from None
            raise

    def close(self) -> None:
        """Send `idle`, if there is one, and close the port."""
        if self._serial is None:
            return
        with suppress(*_PORT_ERRORS, ReplyError):
            # A partial query and the idle vector must not concatenate to another input.
            if self._partial_query:
                self._serial.write(self._line_ending)
            if self.idle is not None:
                self._send_query(self.idle.encode())
                self._read_line(0)
        connection = self._serial
        self._serial = None
        self._read_buffer = b""
        self._partial_query = b""
        connection.close()

    def _open_port(self) -> None:
        if self._serial is not None:
            return
        try:
            import serial
        except ImportError:
            raise InputError(
                "a serial port needs the extra 'serial': pip install pyserial"
            ) from None
        try:
            timeouts: dict[str, Any] = {
                "timeout": min(self._timeout, _MAX_READ_TIMEOUT_SECONDS),
                "write_timeout": self._timeout,
            }
            self._serial = serial.serial_for_url(self.port, self._baud, exclusive=True, **timeouts)
        except ValueError as error:
            raise InputError(f"{self.port}: {error}") from None
        sleep(self._reset_wait)
        self._serial.reset_input_buffer()

    def _send_query(self, query: bytes) -> None:
        self._partial_query = query
        if self._settle:
            self._serial.write(query)
            self._serial.flush()
            sleep(self._settle)
        self._serial.write(self._line_ending if self._settle else query + self._line_ending)
        self._partial_query = b""

    def _read_reply(self, query: bytes, row_index: int) -> bytes:
        """Return the reply to `query`, skipping its echo if the device sends one."""
        line = self._read_line(row_index)
        if self._has_echo is None:
            # A first reply that equals its query is an echo only if another line follows.
            self._has_echo = False
            if line == query:
                with suppress(ReplyError):
                    line = self._read_line(row_index)
                    self._has_echo = True
        elif self._has_echo:
            if line != query:
                self._read_buffer = line
                raise ReplyError(row_index, "did not start with the query's echo, as before")
            line = self._read_line(row_index)
        return line

    def _read_line(self, row_index: int) -> bytes:
        """Return the next non-blank line, or raise ReplyError for `row_index` on a timeout."""
        deadline = monotonic() + self._timeout
        while True:
            line, terminator, remainder = (
                self._read_buffer.lstrip().replace(b"\r", b"\n").partition(b"\n")
            )
            if terminator:
                self._read_buffer = remainder
                return line.strip()
            if monotonic() > deadline:
                hint = "check --baud and --line-ending (baud=, line_ending=)"
                raise ReplyError(row_index, f"did not come within {self._timeout:g} s; {hint}")
            self._read_buffer += self._serial.read(max(self._serial.in_waiting, 1))
