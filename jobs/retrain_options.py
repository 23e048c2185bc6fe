"""The options of `faircda retrain`. This module loads no NumPy, so that `--help` is quick."""

from recsys.data.settings import DataSettings
from recsys.options import RunOptions
from service.settings import StoreSettings


class RetrainOptions(RunOptions, DataSettings, StoreSettings):
    """Train the baseline and the fair arm, check them, and publish a release."""
