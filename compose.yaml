# Three brokers. From the host: localhost:9092,localhost:9093,localhost:9094. From other services: broker-1:19092 and so on.
# Nothing here asks for a login, so the ports are published on loopback only.
name: sillage

x-broker: &broker
  build: .
  restart: unless-stopped
  stop_grace_period: 30s

x-settings: &settings
  SILLAGE_PEERS: 1@broker-1:19093,2@broker-2:19093,3@broker-3:19093
  SILLAGE_PEER_LISTEN: ":19093"
  SILLAGE_HTTP: ":9080"
  KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT
  KAFKA_DEFAULT_REPLICATION_FACTOR: "3"

services:
  broker-1:
    <<: *broker
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:9080:9080"]
    volumes: ["data-1:/var/lib/kafka/data"]
    environment:
      <<: *settings
      SILLAGE_NODE_ID: "1"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,CONTAINERS://broker-1:19092
  broker-2:
    <<: *broker
    ports: ["127.0.0.1:9093:9092", "127.0.0.1:9081:9080"]
    volumes: ["data-2:/var/lib/kafka/data"]
    environment:
      <<: *settings
      SILLAGE_NODE_ID: "2"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9093,CONTAINERS://broker-2:19092
  broker-3:
    <<: *broker
    ports: ["127.0.0.1:9094:9092", "127.0.0.1:9082:9080"]
    volumes: ["data-3:/var/lib/kafka/data"]
    environment:
      <<: *settings
      SILLAGE_NODE_ID: "3"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9094,CONTAINERS://broker-3:19092

volumes:
  data-1:
  data-2:
  data-3:
