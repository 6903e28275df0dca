"""How to reach Kafka, and how to wait for it."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import GroupAuthorizationFailedError, KafkaError, TopicAuthorizationFailedError

from foretrail.errors import InputError

REQUEST_SECONDS = 10
RETRY_SECONDS = 1
RECORD_BATCH_BYTES = 480 << 10

logger = logging.getLogger(__name__)
T = TypeVar("T")

PASSING_FAULTS = (KafkaError, OSError, TimeoutError)


@dataclass(frozen=True, kw_only=True)
class Broker:
    hosts: tuple[str, ...]
    site: str
    tls: ssl.SSLContext | None = None
    sasl_mechanism: str | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    partitions: int | None = None  # this and the next are for making topics; None takes the default
    replicas: int | None = None

    @property
    def events_topic(self) -> str:
        return f"{self.site}.events"

    @property
    def shares_topic(self) -> str:
        return f"{self.site}.shares"

    @property
    def group(self) -> str:
        return f"{self.site}.workers"

    def client_options(self) -> dict[str, Any]:
        protocol = ("SASL_" if self.sasl_mechanism else "") + ("SSL" if self.tls else "PLAINTEXT")
        return {
            "bootstrap_servers": list(self.hosts),
            "client_id": "foretrail",
            "request_timeout_ms": 1000 * REQUEST_SECONDS,
            "retry_backoff_ms": 250,
            "security_protocol": protocol,
            "ssl_context": self.tls,
            "sasl_mechanism": self.sasl_mechanism or "PLAIN",
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }

    @asynccontextmanager
    async def producer(self) -> AsyncIterator[AIOKafkaProducer]:
        """Not an idempotent one: that ends with the process, and hangs on stopping while the broker is away."""
        producer = AIOKafkaProducer(
            acks="all", compression_type="lz4", max_batch_size=RECORD_BATCH_BYTES, **self.client_options()
        )
        try:
            await producer.start()
            yield producer
        finally:
            await _stop(producer)
            await producer.client.close()

    @asynccontextmanager
    async def consumer(self) -> AsyncIterator[AIOKafkaConsumer]:
        """One that is in no group."""
        consumer = AIOKafkaConsumer(auto_offset_reset="earliest", enable_auto_commit=False, **self.client_options())
        try:
            await consumer.start()
            yield consumer
        finally:
            await _stop(consumer)

    async def keep_trying(self, doing: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats an attempt for as long as Kafka is away, and says so once a minute."""
        quiet_until = 0.0
        while True:
            try:
                return await attempt()
            except (GroupAuthorizationFailedError, TopicAuthorizationFailedError) as error:
                raise InputError(f"Kafka does not let this user {doing}: {error}") from error
            except PASSING_FAULTS as error:
                if (now := asyncio.get_running_loop().time()) >= quiet_until:
                    logger.warning("Cannot %s at %s, and will keep trying: %r", doing, ",".join(self.hosts), error)
                    quiet_until = now + 60
            await asyncio.sleep(RETRY_SECONDS)


async def _stop(client: AIOKafkaConsumer | AIOKafkaProducer) -> None:
    with suppress(*PASSING_FAULTS):
        await asyncio.wait_for(client.stop(), 2)
