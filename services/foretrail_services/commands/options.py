"""The flags that several servers share. One that is not given is None, so that variables and the file can speak."""

from pathlib import Path
from typing import Annotated

from typer import Option

Logs = Annotated[
    list[Path] | None, Option(metavar="FILE", help="An access log to read and then follow. May be repeated.")
]
Folder = Annotated[Path | None, Option(metavar="DIR", help="Where everything is kept.  [default: foretrail-data]")]
Host = Annotated[str | None, Option(help="Any address but loopback needs FORETRAIL_TOKEN.  [default: 127.0.0.1]")]
Port = Annotated[int | None, Option(help="0 picks a free one.  [default: 8480]")]
Retention = Annotated[float | None, Option(help="How long the archive keeps events.  [default: 30]")]
Memory = Annotated[int | None, Option(help="The budget for each shard's learned state.  [default: 512]")]
Kafka = Annotated[str | None, Option(metavar="HOSTS", help="Brokers, as host:port with commas between them.")]
Site = Annotated[
    str | None, Option(metavar="NAME", help="Prefixes the topics and the consumer group.  [default: foretrail]")
]
Partitions = Annotated[int | None, Option(help="How many the event topic is made with.  [default: 8]")]
