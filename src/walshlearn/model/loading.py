"""`load`: a model of either kind from its file."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from walshlearn.model import reader, schema
from walshlearn.model.model import Model
from walshlearn.utils.errors import FormatError

if TYPE_CHECKING:
    from walshlearn.model.categorical import CategoricalModel


def load(path: str | PathLike[str]) -> Model | CategoricalModel:
    """Read a model that `save` or the `walshlearn` command wrote to `path`.

    Raises:
        FormatError: The file is unreadable, is not a model of a supported version, exceeds a size
            limit, or violates the schema. The message gives the line or the JSON path.
    """
    path = Path(path)
    try:
        document = reader.read_document(path)
        if document["version"] == schema.CATEGORICAL_VERSION:
            # These import SciPy, which would double the start-up time for a Boolean model.
            from walshlearn.model.categorical import CategoricalModel
            from walshlearn.model.categorical_file import decode_categorical_model

            return CategoricalModel(**vars(decode_categorical_model(document)))
        return Model(**vars(reader.decode_model(document)))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise FormatError(path, None, f"the model is damaged: {error}") from None


def load_boolean_model(path: str | PathLike[str]) -> Model:
    """Like `load`, but raise FormatError if the model has categorical inputs."""
    if isinstance(model := load(path), Model):
        return model
    cause = "the model has categorical inputs, and this command needs Boolean ones"
    raise FormatError(path, None, cause)
