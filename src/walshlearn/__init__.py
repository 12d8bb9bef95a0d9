"""Learn a function of n bits by querying it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from walshlearn import analysis, families, plot
    from walshlearn.api.check import check
    from walshlearn.api.estimators import WalshClassifier, WalshRegressor
    from walshlearn.api.explain import explain
    from walshlearn.api.explain_rows import explain_rows
    from walshlearn.api.find_spectrum import find_spectrum
    from walshlearn.api.fit import fit
    from walshlearn.api.learn import learn
    from walshlearn.api.masking import masked
    from walshlearn.api.session import Session
    from walshlearn.attribution.explanation import Explanation
    from walshlearn.attribution.row_explanations import RowExplanations
    from walshlearn.core.spectrum import Spectra, Spectrum
    from walshlearn.core.table import Table
    from walshlearn.formats.circuits import read_circuit
    from walshlearn.formats.dumps import read_dump
    from walshlearn.formats.tables import read_table
    from walshlearn.logic.circuit import Circuit
    from walshlearn.model.categorical import CategoricalModel
    from walshlearn.model.loading import load
    from walshlearn.model.model import Model
    from walshlearn.oracles.process import Command
    from walshlearn.oracles.serial_port import SerialPort
    from walshlearn.report.page import write_report
    from walshlearn.spectral.qary.spectrum import CategoricalSpectrum
    from walshlearn.utils.errors import BoxError, FormatError, InputError

__all__ = [
    "BoxError",
    "CategoricalModel",
    "CategoricalSpectrum",
    "Circuit",
    "Command",
    "Explanation",
    "FormatError",
    "InputError",
    "Model",
    "RowExplanations",
    "SerialPort",
    "Session",
    "Spectra",
    "Spectrum",
    "Table",
    "WalshClassifier",
    "WalshRegressor",
    "analysis",
    "check",
    "explain",
    "explain_rows",
    "families",
    "find_spectrum",
    "fit",
    "learn",
    "load",
    "masked",
    "plot",
    "read_circuit",
    "read_dump",
    "read_table",
    "write_report",
]

# Each name is imported on first use, so that `walshlearn --help` does not wait for Numba.
_DEFINING_MODULES = {
    "BoxError": "utils.errors",
    "Circuit": "logic.circuit",
    "Command": "oracles.process",
    "FormatError": "utils.errors",
    "InputError": "utils.errors",
    "Explanation": "attribution.explanation",
    "Table": "core.table",
    "write_report": "report.page",
    "WalshClassifier": "api.estimators",
    "WalshRegressor": "api.estimators",
    "explain": "api.explain",
    "explain_rows": "api.explain_rows",
    "RowExplanations": "attribution.row_explanations",
    "fit": "api.fit",
    "masked": "api.masking",
    "read_dump": "formats.dumps",
    "read_table": "formats.tables",
    "Model": "model.model",
    "SerialPort": "oracles.serial_port",
    "Session": "api.session",
    "Spectra": "core.spectrum",
    "Spectrum": "core.spectrum",
    "check": "api.check",
    "find_spectrum": "api.find_spectrum",
    "learn": "api.learn",
    "load": "model.loading",
    "CategoricalModel": "model.categorical",
    "CategoricalSpectrum": "spectral.qary.spectrum",
    "read_circuit": "formats.circuits",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in _DEFINING_MODULES:
            return getattr(import_module(f"{__name__}.{_DEFINING_MODULES[name]}"), name)
        if name in __all__:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
