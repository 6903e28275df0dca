"""`foretrail serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option


def serve(
    log: Annotated[
        list[Path] | None, Option(metavar="FILE", help="An access log to read and then follow. May be repeated.")
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Where everything is kept.  [default: foretrail-data]")
    ] = None,
    host: Annotated[
        str | None, Option(help="Any address but loopback needs FORETRAIL_TOKEN.  [default: 127.0.0.1]")
    ] = None,
    port: Annotated[int | None, Option(help="0 picks a free one.  [default: 8480]")] = None,
    retention_days: Annotated[float | None, Option(help="How long the archive keeps events.  [default: 30]")] = None,
    memory_mb: Annotated[int | None, Option(help="The budget for learned state.  [default: 512]")] = None,
) -> None:
    """Learn from logs and posted events, and serve predictions, in one process.

    Settings also come from FORETRAIL_* variables and foretrail.toml.
    """
    from foretrail_services.config import Config

    config = Config.load(log=log, data=data, host=host, port=port, retention_days=retention_days, memory_mb=memory_mb)

    from foretrail_services.embedded import run

    run(config)
