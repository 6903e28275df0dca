"""What the Kafka roles take from the settings."""

import ssl

from foretrail.errors import InputError
from foretrail_services.config import Config
from foretrail_stream.kafka.broker import Broker


def secret_of(config: Config) -> str:
    if not (secret := config.secret.get_secret_value()):
        raise InputError(
            "set FORETRAIL_SECRET to one random text for all of the site's processes: openssl rand -hex 32"
        )
    return secret


def broker_of(config: Config, *, is_worker: bool = False) -> Broker:
    if not config.kafka:
        raise InputError("say where Kafka is, with --kafka HOST:PORT or FORETRAIL_KAFKA")
    password = config.kafka_password.get_secret_value()
    if bool(config.kafka_username) != bool(password):
        raise InputError("set both FORETRAIL_KAFKA_USERNAME and FORETRAIL_KAFKA_PASSWORD, or neither")
    if config.kafka_key_file and not config.kafka_certificate_file:
        raise InputError("FORETRAIL_KAFKA_KEY_FILE needs FORETRAIL_KAFKA_CERTIFICATE_FILE")
    return Broker(
        hosts=tuple(config.kafka),
        site=config.site,
        tls=_tls(config) if config.kafka_tls or config.kafka_ca_file or config.kafka_certificate_file else None,
        sasl_mechanism=config.kafka_mechanism if password else None,
        username=config.kafka_username,
        password=password,
        partitions=config.partitions,
        replicas=config.replicas,
        is_worker=is_worker,
    )


def _tls(config: Config) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.kafka_ca_file)
    except OSError as error:
        raise InputError(f"cannot load {config.kafka_ca_file} as PEM certificates: {error}") from None
    if certificate := config.kafka_certificate_file:
        try:
            context.load_cert_chain(certificate, config.kafka_key_file, password="")  # else OpenSSL would prompt
        except OSError as error:
            raise InputError(f"cannot load {certificate} with an unencrypted PEM key: {error}") from None
    return context
