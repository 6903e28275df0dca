"""Learns how people move through a web site and says what they will ask for next."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foretrail.engine import Engine, Prediction
    from foretrail.errors import ForetrailError, InputError
    from foretrail.events import Event
    from foretrail.settings import Settings

__all__ = ["Engine", "Event", "ForetrailError", "InputError", "Prediction", "Settings"]

# Loaded on first use, so that a collector can use the records without Numba.
_MODULES = {
    "Engine": "engine",
    "Event": "events",
    "ForetrailError": "errors",
    "InputError": "errors",
    "Prediction": "engine",
    "Settings": "settings",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'foretrail' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"foretrail.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
