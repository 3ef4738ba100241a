"""Sends messages with Pulsar's Python client; see testbed.Producer and testbed.Message."""

import base64
import json
from concurrent.futures import Future
from datetime import timedelta
from typing import Any

import pulsar
import pulsar.schema

import jsonlines

CODECS = {
    "": pulsar.CompressionType.NONE,
    "LZ4": pulsar.CompressionType.LZ4,
    "ZLIB": pulsar.CompressionType.ZLib,
    "ZSTD": pulsar.CompressionType.ZSTD,
    "SNAPPY": pulsar.CompressionType.SNAPPY,
}
JAVA_ONLY = {"chunkSize", "encrypt", "transaction", "keyBytes"}
AN_HOUR_IN_MILLISECONDS = 3_600_000


class Reading(pulsar.schema.Record):  # type: ignore[misc]  # the client has no type annotations
    """The one record that a JSON schema can hold here, as the client needs a class."""

    sensor = pulsar.schema.String()
    count = pulsar.schema.Long()
    levels = pulsar.schema.Array(pulsar.schema.Double())


def produce(url: str, producer: dict[str, Any], messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Sends the messages, and returns the id and payload of each."""
    if unsupported := JAVA_ONLY & set(producer).union(*messages):
        raise ValueError(f"only the Java client has {sorted(unsupported)}")
    schema = _schema(producer["schema"])
    payloads = [_payload(schema, message) for message in messages]
    schema.encode = bytes  # the payloads are encoded already
    client = pulsar.Client(url, logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Warn))
    try:
        sender = client.create_producer(
            producer["topic"],
            producer_name=producer.get("name"),
            schema=schema,
            compression_type=CODECS[producer.get("compression", "")],
            batching_enabled=producer["batching"],
            batching_max_publish_delay_ms=AN_HOUR_IN_MILLISECONDS,
            max_pending_messages=0,
            max_pending_messages_across_partitions=0,
            send_timeout_millis=0,
        )
        ids = [_send(sender, payload, message) for payload, message in zip(payloads, messages, strict=True)]
        sender.flush()
        return [
            {"id": sent.result(), "payload": None if payload is None else base64.b64encode(payload).decode()}
            for sent, payload in zip(ids, payloads, strict=True)
        ]
    finally:
        client.close()


def _schema(schema: dict[str, Any]) -> Any:
    match schema["type"]:
        case "BYTES":
            return pulsar.schema.BytesSchema()
        case "STRING":
            return pulsar.schema.StringSchema()
        case "AVRO":
            return pulsar.schema.AvroSchema(None, json.loads(base64.b64decode(schema["definition"])))
        case "JSON":
            return pulsar.schema.JsonSchema(Reading)
        case other:
            raise ValueError(f"the Python client has no schema {other} here")


def _payload(schema: Any, message: dict[str, Any]) -> bytes | None:
    if message.get("null"):
        return None
    if "value" in message:
        value = message["value"]
        if isinstance(schema, pulsar.schema.JsonSchema):
            value = Reading(**value)
        return bytes(schema.encode(value))
    return base64.b64decode(message.get("payload", ""))


def _send(sender: pulsar.Producer, payload: bytes | None, message: dict[str, Any]) -> Future[dict[str, int]]:
    sent: Future[dict[str, int]] = Future()

    def done(result: pulsar.Result, stored: pulsar.MessageId) -> None:
        if result != pulsar.Result.Ok:
            sent.set_exception(RuntimeError(f"send: {result}"))
            return
        sent.set_result(
            {
                "ledger": stored.ledger_id(),
                "entry": stored.entry_id(),
                "batchIndex": stored.batch_index(),
                "partition": stored.partition(),
            }
        )

    ordering_key, delay = message.get("orderingKey"), message.get("deliverAfterNanos")
    sender.send_async(
        payload,
        done,
        properties=message.get("properties"),
        partition_key=message.get("key"),
        ordering_key=None if ordering_key is None else base64.b64decode(ordering_key).decode(),
        sequence_id=message.get("sequenceId"),
        event_timestamp=message.get("eventTime"),
        deliver_after=None if delay is None else timedelta(microseconds=delay // 1000),
    )
    if message.get("flush"):
        sender.flush()
    return sent


if __name__ == "__main__":
    jsonlines.serve(produce)
