// Drives KafkaJS. The protocol is described in driver_test.go.
'use strict'

const readline = require('node:readline')
const { CompressionTypes, ConfigResourceTypes, Kafka, Partitioners, logLevel } = require('kafkajs')

/**
 * @typedef {{key: string, value: string}} Header
 * @typedef {{timestamp: number, key: ?string, value: ?string, headers: Header[]}} Message
 * @typedef {{op: string, topic: string, topics: string[], group: string, partitions: number,
 *   configs: Record<string, string>, codec: 'none' | 'gzip', records: Message[], commits: boolean[]}} Request
 */

const kafka = new Kafka({
  brokers: [process.argv[2]],
  logLevel: logLevel.WARN,
  logCreator: () => entry => console.error(JSON.stringify(entry.log)),
})

/** @param {object} reply */
const emit = reply => console.log(JSON.stringify(reply))

/** @param {Record<string, string>} configs */
const configEntries = configs => Object.entries(configs).map(([name, value]) => ({ name, value }))

/** @type {Record<string, (admin: import('kafkajs').Admin, request: Request) => Promise<object | void>>} */
const adminOperations = {
  async createTopic(admin, { topic, partitions, configs }) {
    // The wait for leaders gives up at once if the broker's metadata lags its controller, as Kafka's may.
    const topics = [{ topic, numPartitions: partitions, configEntries: configEntries(configs) }]
    await admin.createTopics({ topics, waitForLeaders: false })
  },
  async growTopic(admin, { topic, partitions }) {
    await admin.createPartitions({ topicPartitions: [{ topic, count: partitions }] })
  },
  async setConfigs(admin, { topic, configs }) {
    const resources = [{ type: ConfigResourceTypes.TOPIC, name: topic, configEntries: configEntries(configs) }]
    await admin.alterConfigs({ resources })
  },
  async describeTopic(admin, { topic }) {
    const { topics } = await admin.fetchTopicMetadata({ topics: [topic] })
    const { resources } = await admin.describeConfigs({ resources: [{ type: ConfigResourceTypes.TOPIC, name: topic }] })
    return {
      partitions: topics[0].partitions.length,
      configs: Object.fromEntries(resources[0].configEntries.map(entry => [entry.configName, entry.configValue])),
    }
  },
  async listTopics(admin) {
    return { names: await admin.listTopics() }
  },
  async deleteTopic(admin, { topic }) {
    await admin.deleteTopics({ topics: [topic] })
  },
  async listGroups(admin) {
    const { groups } = await admin.listGroups()
    return { names: groups.map(group => group.groupId) }
  },
  async describeGroup(admin, { group }) {
    const { groups } = await admin.describeGroups([group])
    return { state: groups[0].state, members: groups[0].members.length }
  },
  async groupOffsets(admin, { group }) {
    const [{ partitions }] = await admin.fetchOffsets({ groupId: group })
    return { committed: Object.fromEntries(partitions.map(each => [each.partition, Number(each.offset)])) }
  },
  async deleteGroup(admin, { group }) {
    await admin.deleteGroups([group])
  },
}

/** @param {Request} request */
async function administer(request) {
  const admin = kafka.admin()
  await admin.connect()
  const reply = await adminOperations[request.op](admin, request)
  await admin.disconnect()
  return reply ?? {}
}

/** @param {Request} request */
async function produce({ topic, codec, records }) {
  // KafkaJS acknowledges only each partition's first offset, so the partitioner's choices are noted here.
  /** @type {number[]} */
  const chosen = []
  const partitioner = Partitioners.DefaultPartitioner()
  const producer = kafka.producer({
    idempotent: true,
    createPartitioner: () => args => (chosen[args.message.index] = partitioner(args)),
  })
  await producer.connect()
  const replies = await producer.send({
    topic,
    compression: { none: CompressionTypes.None, gzip: CompressionTypes.GZIP }[codec],
    messages: records.map((record, index) => ({
      ...record,
      index,
      partition: undefined,
      headers: Object.fromEntries(record.headers.map(header => [header.key, header.value])),
    })),
  })
  await producer.disconnect()
  const next = Object.fromEntries(replies.map(reply => [reply.partition, Number(reply.baseOffset)]))
  return { acks: chosen.map(partition => ({ partition, offset: next[partition]++ })) }
}

/** @param {Request} request */
async function transact({ topic, partitions, group, commits }) {
  const producer = kafka.producer({ transactionalId: group, createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  for (const [number, commit] of commits.entries()) {
    const transaction = await producer.transaction()
    const value = String(number)
    await transaction.send({ topic, messages: Array.from({ length: partitions }, (_, partition) => ({ partition, value })) })
    await transaction.sendOffsets({ consumerGroupId: group, topics: [{ topic, partitions: [{ partition: 0, offset: value }] }] })
    await (commit ? transaction.commit() : transaction.abort())
  }
  await producer.disconnect()
  return {}
}

/**
 * KafkaJS reads only committed records unless told otherwise.
 * @param {Request} request
 * @returns {Promise<import('kafkajs').Consumer>} the running consumer
 */
async function consume({ topics, group }) {
  const consumer = kafka.consumer({ groupId: group })
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    emit({ assigned: Object.values(payload.memberAssignment).flat() })
  })
  await consumer.connect()
  await consumer.subscribe({ topics, fromBeginning: true })
  await consumer.run({
    async eachMessage({ topic, partition, message }) {
      const record = {
        topic,
        partition,
        offset: Number(message.offset),
        timestamp: Number(message.timestamp),
        key: message.key?.toString(),
        value: message.value?.toString(),
        headers: Object.entries(message.headers).map(([key, value]) => ({ key, value: value.toString() })),
      }
      emit({ record })
    },
  })
  return consumer
}

async function main() {
  let consumer
  for await (const line of readline.createInterface({ input: process.stdin })) {
    /** @type {Request} */
    const request = JSON.parse(line)
    if (request.op === 'consume') {
      consumer = await consume(request)
    } else {
      emit(await ({ produce, transact }[request.op] ?? administer)(request))
    }
  }
  await consumer?.disconnect()
  // After a brief outage KafkaJS can lose track of a socket, which would keep the process alive.
  process.stdout.write('', () => process.exit(0))
}

main().catch(error => {
  console.error(error)
  process.exit(1)
})
