"""Verilog and SystemVerilog, which Yosys turns into gates in a child process."""

import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from walshlearn.formats import yosys
from walshlearn.formats.hierarchy import select_top
from walshlearn.formats.text import quote_excerpt, read_text_lines
from walshlearn.formats.yosys_json import read_yosys_json
from walshlearn.logic.circuit import Circuit
from walshlearn.utils.child_process import get_memory_limit
from walshlearn.utils.errors import FormatError

_TIMEOUT_SECONDS = 600
_VERILOG = "read_verilog"
_SYSTEM_VERILOG = "read_verilog -sv"
_SLANG = (
    "read_slang --threads 1 --ignore-timing --ignore-assertions --empty-blackboxes "
    "--unroll-limit 1000000"
)
_PASSES = (
    "proc",
    "delete t:$print t:$check t:$assert t:$assume t:$cover t:$spec*",
    "setattr -mod -unset keep_hierarchy",
    "setattr -unset keep_hierarchy",
    # With a buffer for each assignment, the check finds every wire that has two drivers.
    "insbuf",
    "check",
    "flatten",
    "memory -nordff",
    "techmap",
    # An assignment through a loop variable looks like a latch until its enable is folded.
    "opt_expr -keepdc t:$_DLATCH* %ci*",
    "opt_dff -nodffe -nosdff -keepdc t:$_DLATCH*",
    "opt_clean -purge",
)
# A chain of two-way multiplexers passes z on. Buffers keep apart the nets of an assignment.
_THREE_STATE_PASSES = {
    "proc": ("proc -ifx -noopt",),
    "insbuf": ("insbuf", "setattr -set keep 1 t:$_BUF_"),
    "opt_clean -purge": ("setattr -unset keep t:$_BUF_ o:* %ci* %d", "opt_clean -purge"),
}
_SLANG_THREE_STATE_NOTE = (
    "Only read_slang accepts this file. It finds z only in the form `enable ? value : 'z`, and it "
    "treats a wire that copies an inout port as that port"
)
_THREE_STATE_CODE = re.compile(r"\b(inout|bufif[01]|notif[01])\b|'[sS]?[bodhBODH]?\s*[zZ][zZ_]*\b")

_IDENTIFIER = r"(?:\\\S++|(?<![\w$.\\])[A-Za-z_][\w$]*+)"
_COMMENT_OR_STRING = re.compile(r'(\\\S++)|//.*+|/\*(?s:.*?)(?:\*/|\Z)|"(?:\\.|[^"\\\n])*+"?')
_DECLARATION = re.compile(
    rf"(?<![\w$.\\])(?:macro)?module\s++(?:(?:automatic|static)\s++)?(?P<module>{_IDENTIFIER})"
    r"(?P<portless>\s*+(?:#\s*+\([^;]*?\)\s*+(?=;|\(\s*+\)))?(?:\(\s*+\)\s*+)?;)?"
    rf"|(?P<instance>{_IDENTIFIER})(?=\s*+(?:#|{_IDENTIFIER}\s*+[(\[]))"
    r"|\\\S++"
)
_MACRO_DEFINITION = re.compile(r"`define\s++(\w++)((?:\\\n|.)*+)")
_ERROR = re.compile(r"^.*(?:ERROR|error): (.*)(?:\n +.*)*", re.MULTILINE)
_DRIVER_CONFLICT = re.compile(
    r"Warning: (multiple conflicting drivers for .*?):?$|Warning: (Drivers conflicting .*?):?$",
    re.MULTILINE,
)


class _YosysError(FormatError):
    """Yosys rejected the file. Another front end may accept it."""


def read_verilog(path: Path, top: str | None = None) -> Circuit:
    """Read module `top`, by default the one with ports that no other instantiates."""
    if not yosys.is_installed():
        cause = (
            "reading Verilog needs Yosys: put a yosys program on PATH (apt install yosys, "
            f"brew install yosys), or {yosys.INSTALL_PYOSYS}"
        )
        raise FormatError(path, None, cause)
    text = read_text_lines(path).read()
    hierarchy = _scan_hierarchy(text)
    if not hierarchy or (top is not None and "`include" in text):
        return _elaborate(path, text, top)
    while True:
        selected, notes = select_top(path, hierarchy, top, preferred=path.stem)
        try:
            circuit = _elaborate(path, text, selected)
        except _YosysError as error:
            # The scan also finds modules that the preprocessor removes.
            is_absent = re.search(
                rf"{re.escape(selected)}' (not found|is not a valid top)", str(error)
            )
            if top is not None or len(hierarchy) == 1 or not is_absent:
                raise
            del hierarchy[selected]
        else:
            return replace(circuit, notes=(*circuit.notes, *notes))


def _scan_hierarchy(text: str) -> dict[str, set[str]]:
    """Return the instantiated names in each module that has ports.

    The scan is lexical, so that Yosys never has to elaborate a test bench.
    """
    hierarchy: dict[str, set[str]] = {}
    instances: set[str] = set()
    for match in _DECLARATION.finditer(_COMMENT_OR_STRING.sub(r"\1 ", text)):
        if match["module"]:
            instances = set()
            if not match["portless"]:
                instances = hierarchy.setdefault(match["module"].removeprefix("\\"), instances)
        elif match["instance"]:
            instances.add(match["instance"].removeprefix("\\"))
    return hierarchy


def _scan_header(text: str, module: str | None) -> list[str]:
    """Return the identifiers in the header of `module`, in order, or none if it is not found."""
    code = _COMMENT_OR_STRING.sub(r"\1 ", text)
    for match in _DECLARATION.finditer(code):
        if match["module"] and match["module"].removeprefix("\\") == module:
            header = code[code.find("(", match.end()) :].partition(";")[0]
            if "`" in header:
                for macro, body in _MACRO_DEFINITION.findall(code):
                    header = re.sub(rf"`{macro}\b", body.replace("\\", r"\\"), header, count=1)
            return [name.removeprefix("\\") for name in re.findall(_IDENTIFIER, header)]
    return []


def _elaborate(path: Path, text: str, top: str | None) -> Circuit:
    """Try each front end in turn. If all fail, raise the error of the first."""
    if top is not None and not re.fullmatch(r'[^\s"]*[^\s";]', top):
        raise FormatError(
            path, None, f"{quote_excerpt(top)} is not a supported name for the top module"
        )
    is_system_verilog = path.suffix.lower() == ".sv"
    slang_front_ends = [_SLANG] if yosys.has_pyosys() else []
    is_three_state = bool(_THREE_STATE_CODE.search(_COMMENT_OR_STRING.sub(r"\1 ", text)))
    if is_system_verilog and is_three_state:
        front_ends = [_SYSTEM_VERILOG, *slang_front_ends]
    elif is_system_verilog:
        front_ends = [*slang_front_ends, _SYSTEM_VERILOG]
    else:
        front_ends = [_VERILOG, _SYSTEM_VERILOG, *slang_front_ends]
    errors = []
    with TemporaryDirectory() as directory:
        # A copy keeps the user's file name out of Yosys's command language.
        source = Path(directory, "design.v")
        source.write_text(text, encoding="utf-8")
        for front_end in front_ends:
            try:
                json_path = _run_yosys(path, source, front_end, top, is_three_state)
                # read_slang does not keep the order of the ports.
                header = _scan_header(text, top) if front_end == _SLANG else None
                circuit = read_yosys_json(path, json_path, header)
            except _YosysError as error:
                errors.append(error)
                continue
            if is_three_state and front_end == _SLANG:
                return replace(circuit, notes=(*circuit.notes, _SLANG_THREE_STATE_NOTE))
            return circuit
    if is_system_verilog and not slang_front_ends and "syntax error" in errors[0].cause:
        hint = f"The yosys on PATH reads only part of SystemVerilog; {yosys.INSTALL_PYOSYS}"
        raise _YosysError(path, errors[0].line, f"{errors[0].cause}. {hint}")
    raise errors[0]


def _run_yosys(
    path: Path, source: Path, front_end: str, top: str | None, is_three_state: bool
) -> Path:
    """Synthesize `source`, a copy of `path`, and return the path of the JSON netlist."""
    if front_end == _SLANG:
        # This front end takes a glob pattern, and has no quoting for spaces.
        pattern = re.sub(r"\s", "?", source.as_posix())
        front_end += f" --top={top}" if top else ""
        commands = [f"{front_end} -I. {pattern}", "hierarchy -check -auto-top"]
    elif top is None:
        commands = [f'{front_end} -I. "{source}"', "hierarchy -check -auto-top"]
    else:
        commands = [f'{front_end} -defer -I. "{source}"', f"hierarchy -check -top \\{top}"]
    json_path = source.with_suffix(".json")
    replacements = _THREE_STATE_PASSES if is_three_state else {}
    commands += [command for name in _PASSES for command in replacements.get(name, (name,))]
    commands.append(f'write_json "{json_path}"')
    process = yosys.run_script(commands, _TIMEOUT_SECONDS, path.parent)
    if process is None:
        raise FormatError(path, None, f"Yosys did not finish in {_TIMEOUT_SECONDS} s")
    log = (process.stdout + process.stderr).decode(errors="replace")
    if process.returncode:
        raise _parse_error(path, log, source)
    if not is_three_state and (conflict := _DRIVER_CONFLICT.search(log)):
        cause = f"{conflict[1] or conflict[2]}; only three-state drivers may share a wire"
        raise FormatError(path, None, cause)
    return json_path


def _parse_error(path: Path, log: str, source: Path) -> _YosysError:
    """Convert the first error in `log` to one that names `path`, not its copy `source`."""
    error = _ERROR.search(log)
    if error is None:
        gigabytes = get_memory_limit() / 2**30
        cause = f"Yosys crashed, or needs over the limit of {gigabytes:.3g} GB of memory"
        return _YosysError(path, None, cause)
    location = re.search(rf"{re.escape(source.name)}:([1-9]\d*)", error[0])
    cause = f"Yosys cannot read it: {error[1].replace(str(source), path.name)}"
    return _YosysError(path, int(location[1]) if location else None, cause)
