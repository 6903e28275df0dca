"""Gets the engine's compiled code ready before the first request."""

import logging
import subprocess
import sys

from foretrail import Engine
from foretrail.compiled import is_cached

logger = logging.getLogger(__name__)


def warm_up() -> None:
    if not is_cached():
        logger.info("Compiling the model for this machine. This happens once, and takes about half a minute.")
        # The compiler never gives its memory back, so another process fills the cache.
        # If that fails, the call below meets the same error and reports it.
        fill_cache = "import foretrail; foretrail.Engine.warm_up()"
        subprocess.run([sys.executable, "-P", "-c", fill_cache], capture_output=True, check=False)
    Engine.warm_up()
