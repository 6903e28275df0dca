"""Gets the engine's compiled code ready before the first request."""

import logging
import multiprocessing

from foretrail import Engine
from foretrail.compiled import is_cached

logger = logging.getLogger(__name__)


def warm_up() -> None:
    if not is_cached():
        logger.info("Compiling the model for this machine. This happens once, and takes about half a minute.")
        # The compiler never gives its memory back, so another process fills the cache.
        compiler = multiprocessing.get_context("spawn").Process(target=Engine.warm_up, daemon=True)
        compiler.start()
        compiler.join()
    Engine.warm_up()
