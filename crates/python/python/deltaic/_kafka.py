"""Kafka topics as the source of an ingest."""

import os
from typing import TYPE_CHECKING

from deltaic._arguments import Names, Properties
from deltaic._options import DataOptions, KafkaKeywords, refuse_unknown

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Kafka:
    """The topics at `kafka://HOST:PORT[,HOST:PORT]/TOPIC[,TOPIC]`, for `Table.ingest`.

    `config` has properties of librdkafka. Messages are JSON, unless the URL `registry` or the file
    `message_schema` gives them an Avro or Protobuf schema. `columns` adds any of key, headers,
    topic, partition, offset and timestamp, as `_kafka_key` and so on.
    """

    def __init__(
        self,
        address: str,
        *,
        config: Properties | None = None,
        registry: str | None = None,
        message_schema: str | os.PathLike[str] | None = None,
        columns: Names = (),
        **options: "Unpack[DataOptions]",
    ) -> None:
        refuse_unknown(options)
        self._keywords = KafkaKeywords(
            address=address,
            config=config,
            registry=registry,
            message_schema=message_schema,
            columns=columns,
            **options,
        )
