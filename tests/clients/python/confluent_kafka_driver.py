"""Drives confluent-kafka, which wraps a recent librdkafka."""

import sys
from concurrent.futures import Future
from functools import cache, partial
from typing import Any

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)

import driver
from driver import Json

SETTINGS = {"bootstrap.servers": sys.argv[1], **driver.MORE_SETTINGS}


@cache
def admin() -> AdminClient:
    return AdminClient(SETTINGS)


def result(futures: dict[Any, Future[Any]]) -> Any:
    (future,) = futures.values()
    return future.result()


def create_topic(request: Json) -> None:
    result(admin().create_topics([NewTopic(request["topic"], request["partitions"], config=request["configs"])]))


def grow_topic(request: Json) -> None:
    result(admin().create_partitions([NewPartitions(request["topic"], request["partitions"])]))


def set_configs(request: Json) -> None:
    changes = [
        ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        for name, value in request["configs"].items()
    ]
    result(admin().incremental_alter_configs([ConfigResource("topic", request["topic"], incremental_configs=changes)]))


def describe_topic(request: Json) -> Json:
    topic = request["topic"]
    configs = result(admin().describe_configs([ConfigResource("topic", topic)]))
    return {
        "partitions": len(admin().list_topics(topic).topics[topic].partitions),
        "configs": {name: entry.value for name, entry in configs.items()},
    }


def list_groups(_: Json) -> Json:
    listing = admin().list_consumer_groups().result()
    if listing.errors:
        raise KafkaException(listing.errors[0])
    return {"names": [group.group_id for group in listing.valid]}


def describe_group(request: Json) -> Json:
    group = result(admin().describe_consumer_groups([request["group"]]))
    return {"state": group.state.name.title(), "members": len(group.members)}


def group_offsets(request: Json) -> Json:
    offsets = result(admin().list_consumer_group_offsets([ConsumerGroupTopicPartitions(request["group"])]))
    return {"committed": {each.partition: each.offset for each in offsets.topic_partitions}}


def produce(request: Json) -> Json:
    producer = Producer({**SETTINGS, "compression.type": request["codec"], "enable.idempotence": True})
    acks: list[Json | None] = [None] * len(request["records"])

    def delivered(index: int, error: KafkaError | None, message: Message) -> None:
        if error:
            raise KafkaException(error)
        acks[index] = {"partition": message.partition(), "offset": message.offset()}

    for index, record in enumerate(request["records"]):
        producer.produce(
            request["topic"],
            key=driver.encode(record["key"]),
            value=driver.encode(record["value"]),
            headers=driver.headers_of(record),
            timestamp=record["timestamp"],
            on_delivery=partial(delivered, index),
        )
    producer.flush()
    return {"acks": acks}


def transact(request: Json) -> None:
    topic, group = request["topic"], request["group"]
    producer = Producer({**SETTINGS, "transactional.id": group})
    consumer = Consumer({**SETTINGS, "group.id": group})
    producer.init_transactions()
    for number, commit in enumerate(request["commits"]):
        producer.begin_transaction()
        for partition in range(request["partitions"]):
            producer.produce(topic, str(number).encode(), partition=partition)
        producer.flush()
        producer.send_offsets_to_transaction([TopicPartition(topic, 0, number)], consumer.consumer_group_metadata())
        if commit:
            producer.commit_transaction()
        else:
            producer.abort_transaction()
    consumer.close()


def consume(request: Json) -> None:
    configs = request.get("configs", {})
    consumer = Consumer({**SETTINGS, "group.id": request["group"], "auto.offset.reset": "earliest", **configs})
    consumer.subscribe(request["topics"])
    reported: list[Any] = []
    watcher = driver.watch_input()
    while watcher.is_alive():
        message = consumer.poll(0.1)
        if (assigned := consumer.assignment()) != reported:
            driver.emit_assigned(assigned)
            reported = assigned
        if message is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        driver.emit_record(
            message.key(),
            message.value(),
            message.headers() or [],
            topic=message.topic(),
            partition=message.partition(),
            offset=message.offset(),
            timestamp=message.timestamp()[1],
        )
    consumer.close()


driver.serve(
    {
        "createTopic": create_topic,
        "growTopic": grow_topic,
        "setConfigs": set_configs,
        "describeTopic": describe_topic,
        "listTopics": lambda _: {"names": list(admin().list_topics().topics)},
        "deleteTopic": lambda request: result(admin().delete_topics([request["topic"]])),
        "listGroups": list_groups,
        "describeGroup": describe_group,
        "groupOffsets": group_offsets,
        "deleteGroup": lambda request: result(admin().delete_consumer_groups([request["group"]])),
        "produce": produce,
        "transact": transact,
        "consume": consume,
    }
)
