"""Writes a topic's Avro messages to a Delta table with the usual Python libraries."""

import io
import json
import sys
import time
from typing import Any

import deltalake
import fastavro
import pulsar
import pyarrow as pa

ROWS_PER_COMMIT = 100_000


def copy(consumer: pulsar.Consumer, schema: Any, rows: int, table: str) -> None:
    """Appends the next rows messages to the table, acknowledging after each commit."""
    for done in range(0, rows, ROWS_PER_COMMIT):
        records = []
        for _ in range(min(ROWS_PER_COMMIT, rows - done)):
            message = consumer.receive()
            records.append(fastavro.schemaless_reader(io.BytesIO(message.data()), schema))
        deltalake.write_deltalake(table, pa.Table.from_pylist(records), mode="append")
        consumer.acknowledge_cumulative(message)


def main(url: str, topic: str, subscription: str, definition: str, count: str, table: str) -> None:
    """Copies count messages, and reports the cost of all but the first quarter."""
    rows, schema = int(count), fastavro.parse_schema(json.loads(definition))
    client = pulsar.Client(url, logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Error))
    consumer = client.subscribe(
        topic, subscription, initial_position=pulsar.InitialPosition.Earliest, receiver_queue_size=20_000
    )
    copy(consumer, schema, rows // 4, table)
    warmed_at, warm_rows = time.process_time(), rows - rows // 4
    copy(consumer, schema, warm_rows, table)
    print(json.dumps({"rows": warm_rows, "cpuSeconds": time.process_time() - warmed_at}))
    client.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
