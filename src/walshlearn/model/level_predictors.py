"""The kinds of predictor that the file of a categorical model can hold."""

from walshlearn.core.input_space import InputSpace
from walshlearn.core.variables import LevelPredictor
from walshlearn.spectral.qary.fourier_sum import FourierSum
from walshlearn.spectral.qary.record import FourierRecord, decode_fourier_sum, encode_fourier_sum
from walshlearn.surrogate.posterior import Posterior
from walshlearn.surrogate.record import PosteriorRecord, decode_posterior, encode_posterior

LevelPredictorRecord = PosteriorRecord | FourierRecord


def encode_level_predictor(predictor: LevelPredictor) -> LevelPredictorRecord:
    if isinstance(predictor, FourierSum):
        return encode_fourier_sum(predictor)
    assert isinstance(predictor, Posterior)
    return encode_posterior(predictor)


def decode_level_predictor(record: LevelPredictorRecord, space: InputSpace) -> LevelPredictor:
    """Return the predictor in `record`, or raise ValueError if it does not fit `space`."""
    if isinstance(record, FourierRecord):
        return decode_fourier_sum(record, space)
    return decode_posterior(record, space)
