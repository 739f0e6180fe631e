// Takes @kafkajs/confluent-schema-registry through a schema change. schema_test.go says what it must print.
'use strict'

const { Kafka, Partitioners, logLevel } = require('kafkajs')
const { SchemaRegistry, SchemaType } = require('@kafkajs/confluent-schema-registry')

const [broker, host] = process.argv.slice(2)
const kafka = new Kafka({ brokers: [broker], logLevel: logLevel.NOTHING })

/** @param {object[]} fields */
const avro = (...fields) => JSON.stringify({ type: 'record', name: 'Order', namespace: 'shop', fields })
/** @param {string} fields */
const protobuf = fields => `syntax = "proto3"; package shop; message Order { ${fields} }`
/** @param {object} properties */
const json = properties => JSON.stringify({ type: 'object', properties, additionalProperties: false })

/**
 * For each format: the old schema, the new one, and one that breaks them.
 * @type {Record<string, [string, string, string]>}
 */
const schemas = {
  [SchemaType.AVRO]: [
    avro({ name: 'quantity', type: 'int' }),
    avro({ name: 'quantity', type: 'int' }, { name: 'note', type: 'string', default: '' }),
    avro({ name: 'quantity', type: 'string' }),
  ],
  [SchemaType.PROTOBUF]: [
    protobuf('int32 quantity = 1;'),
    protobuf('int32 quantity = 1; string note = 2;'),
    protobuf('string quantity = 1;'),
  ],
  [SchemaType.JSON]: [
    json({ quantity: { type: 'integer' } }),
    json({ quantity: { type: 'integer' }, note: { type: 'string' } }),
    json({ quantity: { type: 'string' }, note: { type: 'string' } }),
  ],
}

/**
 * @param {string} topic
 * @param {Buffer[]} values
 * @returns {Promise<Buffer[]>} the values as a consumer gets them
 */
async function throughKafka(topic, values) {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  await producer.send({ topic, messages: values.map(value => ({ value, partition: 0 })) })
  await producer.disconnect()

  const consumer = kafka.consumer({ groupId: topic, maxWaitTimeInMs: 100 })
  await consumer.subscribe({ topic, fromBeginning: true })
  /** @type {Buffer[]} */
  const stored = []
  await new Promise((resolve, reject) => {
    const eachMessage = async ({ message }) => {
      if (stored.push(message.value) === values.length) resolve()
    }
    consumer.run({ eachMessage }).catch(reject)
  })
  await consumer.disconnect()
  return stored
}

/**
 * @param {string} type
 * @returns {Promise<string[]>} the lines to print
 */
async function change(type) {
  const [old, grown, breaking] = schemas[type]
  const topic = `kafkajs-${type}`
  const writer = new SchemaRegistry({ host })
  /** @param {string} schema */
  const register = async schema => (await writer.register({ type, schema }, { subject: `${topic}-value` })).id
  const stored = await throughKafka(topic, [
    await writer.encode(await register(old), { quantity: 1 }),
    await writer.encode(await register(grown), { quantity: 2, note: 'gift' }),
  ])

  /** @param {string} [schema] the reader's, which only Avro takes */
  const read = async schema => {
    const reader = new SchemaRegistry({ host })
    const options = schema && { [type]: { readerSchema: JSON.parse(schema) } }
    return JSON.stringify(await Promise.all(stored.map(value => reader.decode(value, options))))
  }
  const lines = type === SchemaType.AVRO
    ? [`old reads ${await read(old)}`, `new reads ${await read(grown)}`]
    : [`reads ${await read()}`]
  await register(breaking).catch(error => {
    lines.push(`refusal ${error.status} names quantity: ${error.message.includes('quantity')}`)
  })
  return lines.map(line => `${type} ${line}`)
}

Promise.all(Object.keys(schemas).map(change)).then(lines => console.log(lines.flat().join('\n')))
