"""Imports what only an extra installs."""

import importlib
import warnings
from typing import Any

from streamer.core.errors import UsageError


def import_extra(module: str, extra: str) -> Any:
    try:
        with warnings.catch_warnings():  # harvesters changes the process's filters on import.
            warnings.simplefilter("ignore")
            return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f"This needs a package that cannot be imported ({error}). Install it from streamer's "
            f"folder with: pip install '.[{extra}]'"
        ) from None
