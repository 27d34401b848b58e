"""Opening a saved model."""

from flowwarden.io.files import PathLike
from flowwarden.learning.model_file import Model, read_model


def load(model: PathLike | Model) -> Model:
    """The model in a file that `learn` or `train` wrote. Loading never runs code.

    Args:
        model: The file. A model that is already loaded is returned as it is.
    """
    return model if isinstance(model, Model) else read_model(model)
