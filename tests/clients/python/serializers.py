"""Takes confluent-kafka's serializers through a schema change. schema_test.go says what it must print."""

import json
import sys
from collections.abc import Callable
from typing import Any

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory, text_format, timestamp_pb2

Json = dict[str, Any]
Write = Callable[[Json, SerializationContext], bytes]
Read = Callable[[bytes, SerializationContext], Json]

BROKER, REGISTRY = sys.argv[1:]


def registry() -> SchemaRegistryClient:
    """Each serializer gets its own, so that none is helped by another's cache."""
    return SchemaRegistryClient({"url": REGISTRY})


def avro(*fields: Json) -> tuple[Write, Read]:
    schema = json.dumps({"type": "record", "name": "Order", "namespace": "shop", "fields": fields})
    return AvroSerializer(registry(), schema), AvroDeserializer(registry(), schema)


def json_schema(**properties: Json) -> tuple[Write, Read]:
    # Every other property is a string, so a new one of that type can be read both ways.
    rest = {"type": "string"}
    schema = json.dumps({"title": "Order", "type": "object", "properties": properties, "additionalProperties": rest})
    return JSONSerializer(schema, registry()), JSONDeserializer(schema, schema_registry_client=registry())


def protobuf(fields: str, imports: str = "") -> tuple[Write, Read]:
    """Builds the classes that protoc would."""
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    money = 'name: "shop/money.proto" message_type { name: "Money" field { name: "cents" number: 1 type: TYPE_INT32 } }'
    for text in money, f'name: "shop/order.proto" {imports} message_type {{ name: "Order" {fields} }}':
        pool.Add(text_format.Parse(f'syntax: "proto3" package: "shop" {text}', descriptor_pb2.FileDescriptorProto()))
    order = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))
    serializer = ProtobufSerializer(order, registry())
    deserializer = ProtobufDeserializer(order, schema_registry_client=registry())
    return (
        lambda value, context: serializer(json_format.ParseDict(value, order()), context),
        lambda data, context: json_format.MessageToDict(deserializer(data, context)),
    )


def through_kafka(topic: str, values: list[bytes]) -> list[bytes]:
    producer = Producer({"bootstrap.servers": BROKER})
    for value in values:
        producer.produce(topic, value, partition=0)
    producer.flush()
    consumer = Consumer({"bootstrap.servers": BROKER, "group.id": topic, "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, 0, 0)])
    messages = consumer.consume(len(values), timeout=60)
    consumer.close()
    return [message.value() for message in messages]


def change(name: str, old: tuple[Write, Read], new: tuple[Write, Read], breaking: Write, added: Json) -> None:
    topic = f"python-{name}"
    context = SerializationContext(topic, MessageField.VALUE)
    stored = through_kafka(topic, [old[0]({"quantity": 1}, context), new[0]({"quantity": 2, **added}, context)])
    for age, (_, read) in {"old": old, "new": new}.items():
        print(name, age, "reads", json.dumps([read(value, context) for value in stored]))
    try:
        breaking({"quantity": "three"}, context)
    except SchemaRegistryError as error:
        print(name, "refusal", error.http_status_code, error.error_code, "names quantity:", "quantity" in str(error))
    print(name, "versions", registry().get_versions(f"{topic}-value"))


def by_guid() -> None:
    schema = json.dumps({"type": "record", "name": "Order", "fields": [{"name": "note", "type": "string"}]})
    context = SerializationContext("python-guid", MessageField.VALUE, [])
    write = AvroSerializer(registry(), schema, conf={"schema.id.serializer": header_schema_id_serializer})
    data = write({"note": "urgent"}, context)  # The client reads no payload of under six bytes.
    print("by a guid in a header", json.dumps(AvroDeserializer(registry())(data, context)))


def main() -> None:
    quantity, note = {"name": "quantity", "type": "int"}, {"name": "note", "type": "string", "default": ""}
    change("avro", avro(quantity), avro(quantity, note), avro({**quantity, "type": "string"})[0], {"note": "gift"})

    field = 'field {{ name: "{}" number: {} type: TYPE_{} }}'.format
    grown = protobuf(
        field("quantity", 1, "INT32")
        + field("note", 2, "STRING")
        + field("price", 3, 'MESSAGE type_name: ".shop.Money"')
        + field("at", 4, 'MESSAGE type_name: ".google.protobuf.Timestamp"'),
        'dependency: "shop/money.proto" dependency: "google/protobuf/timestamp.proto"',
    )
    added = {"note": "gift", "price": {"cents": 5}, "at": "2024-03-01T00:00:00Z"}
    first, breaking = protobuf(field("quantity", 1, "INT32")), protobuf(field("quantity", 1, "STRING"))
    change("protobuf", first, grown, breaking[0], added)

    integer, string = {"type": "integer"}, {"type": "string"}
    first, grown = json_schema(quantity=integer), json_schema(quantity=integer, note=string)
    change("json", first, grown, json_schema(quantity=string)[0], {"note": "gift"})
    by_guid()


if __name__ == "__main__":
    main()
