"""How to reach Kafka, and how to wait for it."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import (
    IllegalSaslStateError,
    KafkaConnectionError,
    KafkaError,
    SaslAuthenticationFailed,
    TopicAuthorizationFailedError,
    UnsupportedSaslMechanismError,
)
from aiokafka.protocol.metadata import MetadataRequest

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
    is_worker: bool = False  # which needs more ACLs than the other roles
    _has_got_in: asyncio.Event = field(default_factory=asyncio.Event, init=False, repr=False, compare=False)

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
    async def producer(self, *, compress: bool = True) -> AsyncIterator[AIOKafkaProducer]:
        """Not an idempotent one: that ends with the process, and hangs on stopping while the broker is away."""
        producer = AIOKafkaProducer(
            acks="all",
            compression_type="zstd" if compress else None,
            max_batch_size=RECORD_BATCH_BYTES,
            **self.client_options(),
        )
        try:
            await producer.start()
            yield producer
        finally:
            await stop_client(producer)
            await producer.client.close()

    @asynccontextmanager
    async def consumer(self) -> AsyncIterator[AIOKafkaConsumer]:
        """One that is in no group."""
        consumer = AIOKafkaConsumer(auto_offset_reset="earliest", enable_auto_commit=False, **self.client_options())
        try:
            await consumer.start()
            self._has_got_in.set()
            yield consumer
        finally:
            await stop_client(consumer)

    async def keep_trying(self, doing: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats an attempt for as long as Kafka is away, and says why once a minute.

        A wrong password or certificate ends a process that has never got in. One that has goes on serving.
        """
        quiet_until = 0.0
        while True:
            try:
                return await attempt()
            except TopicAuthorizationFailedError as error:
                raise self.not_allowed(doing, f"an ACL on the topic {error.args[0]}") from None
            except PASSING_FAULTS as error:
                cause, is_refusal = str(error) or "timed out", False
                if isinstance(error, KafkaConnectionError):
                    cause, is_refusal = await self._why_no_connection() or (cause, False)
                if is_refusal and not self._has_got_in.is_set():
                    raise InputError(cause) from None
                if (now := asyncio.get_running_loop().time()) >= quiet_until:
                    logger.warning("Cannot %s at %s, and will keep trying: %s", doing, ",".join(self.hosts), cause)
                    quiet_until = now + 60
            await asyncio.sleep(RETRY_SECONDS)

    def not_allowed(self, doing: str, lacking: str) -> InputError:
        user = f"the user '{self.username}'" if self.username else "this client"
        return InputError(f"Kafka does not let {user} {doing}: it lacks {lacking}")

    async def _why_no_connection(self) -> tuple[str, bool] | None:
        """The cause, and whether it is a refusal. aiokafka only logs it, so this connects once more to see."""
        causes = await asyncio.gather(*(self._knock(host, port) for host, port, _ in collect_hosts(self.hosts)))
        return None if None in causes else max(filter(None, causes), key=lambda cause: cause[1])

    async def _knock(self, host: str, port: int) -> tuple[str, bool] | None:
        options = self.client_options()
        del options["bootstrap_servers"], options["retry_backoff_ms"]
        kafka = f"Kafka at {host}:{port}"
        try:
            connection = await create_conn(host, port, **options)
            try:
                await connection.send(MetadataRequest([]))
            finally:
                connection.close()
        except ssl.SSLCertVerificationError as error:
            advice = "check FORETRAIL_KAFKA_CA_FILE and the broker's name"
            return f"the certificate of {kafka} is not trusted ({error.verify_message}): {advice}", True
        except SaslAuthenticationFailed:
            return f"{kafka} refuses the user '{self.username}' with this password, by {self.sasl_mechanism}", True
        except UnsupportedSaslMechanismError:
            return f"{kafka} does not offer {self.sasl_mechanism}: set FORETRAIL_KAFKA_MECHANISM", True
        except IllegalSaslStateError:
            return f"{kafka} takes no user name and password on this port", True
        except (KafkaConnectionError, ConnectionResetError, ssl.SSLError):
            # Not a refusal, since a proxy in front of a broker that is starting does the same.
            return (
                f"{kafka} hangs up on a client that speaks {options['security_protocol']}: if it needs TLS, "
                "a certificate or a password, or takes none, check the FORETRAIL_KAFKA_* settings"
            ), False
        except PASSING_FAULTS as error:
            return str(error) or "timed out", False
        return None


async def stop_client(client: AIOKafkaConsumer | AIOKafkaProducer) -> None:
    """While the broker is away, aiokafka's `stop` may hang, or raise a CancelledError that is not the caller's."""
    await asyncio.gather(asyncio.wait_for(client.stop(), 2), return_exceptions=True)
