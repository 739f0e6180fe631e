"""Drives kafka-python."""

import logging
import sys
from collections.abc import Iterable
from functools import cache

from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.structs import OffsetAndMetadata

import driver
from driver import Json

SETTINGS = {"bootstrap_servers": sys.argv[1], **driver.MORE_SETTINGS}


@cache
def admin() -> KafkaAdminClient:
    return KafkaAdminClient(**SETTINGS)


def require_ok(outcome: str) -> None:
    if outcome != "OK":
        raise RuntimeError(outcome)


def create_topic(request: Json) -> None:
    admin().create_topics({request["topic"]: {"num_partitions": request["partitions"], "configs": request["configs"]}})


def grow_topic(request: Json) -> None:
    admin().create_partitions({request["topic"]: request["partitions"]})


def set_configs(request: Json) -> None:
    topic = request["topic"]
    outcomes = admin().alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, request["configs"])])
    require_ok(outcomes["topic"][topic])


def describe_topic(request: Json) -> Json:
    topic = request["topic"]
    configs = admin().describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)], config_filter="all")
    return {
        "partitions": len(admin().describe_topics([topic])[0]["partitions"]),
        "configs": {name: entry["value"] for name, entry in configs["topic"][topic].items()},
    }


def delete_topic(request: Json) -> None:
    admin().delete_topics([request["topic"]])


def describe_group(request: Json) -> Json:
    group = admin().describe_groups([request["group"]])[request["group"]]
    return {"state": group["group_state"], "members": len(group["members"])}


def group_offsets(request: Json) -> Json:
    offsets = admin().list_group_offsets(request["group"])[request["group"]]
    return {"committed": {where.partition: commit.offset for where, commit in offsets.items()}}


def delete_group(request: Json) -> None:
    require_ok(admin().delete_groups([request["group"]])[request["group"]])


def produce(request: Json) -> Json:
    codec = None if request["codec"] == "none" else request["codec"]
    producer = KafkaProducer(**SETTINGS, compression_type=codec)
    sends = [
        producer.send(
            request["topic"],
            key=driver.encode(record["key"]),
            value=driver.encode(record["value"]),
            headers=driver.headers_of(record),
            timestamp_ms=record["timestamp"],
        )
        for record in request["records"]
    ]
    acks = [send.get() for send in sends]
    producer.close()
    return {"acks": [{"partition": ack.partition, "offset": ack.offset} for ack in acks]}


def transact(request: Json) -> None:
    topic, group = request["topic"], request["group"]
    producer = KafkaProducer(**SETTINGS, transactional_id=group)
    producer.init_transactions()
    for number, commit in enumerate(request["commits"]):
        producer.begin_transaction()
        for partition in range(request["partitions"]):
            producer.send(topic, str(number).encode(), partition=partition).get()
        producer.send_offsets_to_transaction({TopicPartition(topic, 0): OffsetAndMetadata(number, "", -1)}, group)
        if commit:
            producer.commit_transaction()
        else:
            producer.abort_transaction()
    producer.close()


class AssignmentReporter(ConsumerRebalanceListener):
    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        driver.emit_assigned([])

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        driver.emit_assigned(assigned)


def consume(request: Json) -> None:
    configs = {name.replace(".", "_"): value for name, value in request.get("configs", {}).items()}
    consumer = KafkaConsumer(**SETTINGS, **configs, group_id=request["group"], auto_offset_reset="earliest")
    consumer.subscribe(request["topics"], listener=AssignmentReporter())
    watcher = driver.watch_input()
    while watcher.is_alive():
        for records in consumer.poll(timeout_ms=100).values():
            for record in records:
                driver.emit_record(
                    record.key,
                    record.value,
                    record.headers,
                    topic=record.topic,
                    partition=record.partition,
                    offset=record.offset,
                    timestamp=record.timestamp,
                )
    consumer.close()


logging.basicConfig(level=logging.WARNING)
driver.serve(
    {
        "createTopic": create_topic,
        "growTopic": grow_topic,
        "setConfigs": set_configs,
        "describeTopic": describe_topic,
        "listTopics": lambda _: {"names": admin().list_topics()},
        "deleteTopic": delete_topic,
        "listGroups": lambda _: {"names": [group["group_id"] for group in admin().list_groups()]},
        "describeGroup": describe_group,
        "groupOffsets": group_offsets,
        "deleteGroup": delete_group,
        "produce": produce,
        "transact": transact,
        "consume": consume,
    }
)
