"""`find_spectrum`: the large Fourier coefficients of a box, from queries."""

import warnings
from typing import Unpack, overload

from walshlearn.api.categorical import LevelLists, run_level_job, takes_levels
from walshlearn.api.runner import build_search_options, run_job
from walshlearn.api.settings import Options, Settings
from walshlearn.core.context import JobContext
from walshlearn.core.spectrum import Spectra, Spectrum
from walshlearn.core.stop_reasons import StopReason
from walshlearn.oracles.adapters import OracleFunction
from walshlearn.pipeline.level_search import LevelSpectrumJob
from walshlearn.pipeline.search import SpectrumJob
from walshlearn.spectral.qary.spectrum import CategoricalSpectrum


@overload
def find_spectrum(
    box: OracleFunction, n: int | None = None, *, levels: None = None, **options: Unpack[Options]
) -> Spectrum | Spectra: ...
@overload
def find_spectrum(
    box: OracleFunction, n: int | None = None, *, levels: LevelLists, **options: Unpack[Options]
) -> CategoricalSpectrum | Spectra[CategoricalSpectrum]: ...
def find_spectrum(
    box: OracleFunction,
    n: int | None = None,
    *,
    levels: LevelLists | None = None,
    **options: Unpack[Options],
) -> Spectrum | Spectra | CategoricalSpectrum | Spectra[CategoricalSpectrum]:
    """Find a box's large Fourier coefficients by querying it.

    With `theta`, and with probability 1 - `delta`, the spectrum holds every coefficient of size
    theta or more and none under theta / 2.

    Args:
        box: Takes a bool array of shape (m, n), and returns shape (m,) or (m, outputs).
        n: The number of inputs. It may be left out if `box` has it as an attribute.
        levels: Each variable's levels, by name or as a list of lists. `box` then takes those
            values, and the result holds the energy of each set of variables.
        **options: `theta`, `delta`, `budget`, `time_limit` and the other keywords that
            docs/reference.md lists.

    Returns:
        The spectrum, whose `stats` say what it guarantees. For several outputs, their `Spectra`.

    Raises:
        InputError: If an argument or a reply of `box` cannot be used. This and any other exception
            that ends the run has the best result so far as `.model`.

    Examples:
        >>> spectrum = find_spectrum(lambda x: (x[:, 0] & x[:, 3]) ^ x[:, 17], 40, theta=0.05)
        >>> sorted(spectrum.items())
        [((0, 3, 17), -0.5), ((0, 17), 0.5), ((3, 17), 0.5), ((17,), 0.5)]
        >>> spectrum.stats.guaranteed
        True
    """
    settings = Settings.from_options(options)
    if takes_levels(box, levels):
        return run_level_job(box, n, levels, settings, "find_spectrum", LevelSpectrumJob)

    def create_job(context: JobContext) -> SpectrumJob:
        return SpectrumJob(context, build_search_options(settings, context.properties))

    result = run_job(box, n, settings, "find_spectrum", create_job)
    stats = (result if isinstance(result, Spectrum) else result[0]).stats
    if stats and stats.stop_reason.startswith(StopReason.FRONTIER_LIMIT):
        warnings.warn(stats.stop_reason, RuntimeWarning, stacklevel=2)
    return result
