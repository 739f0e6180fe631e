/** @import { Page, Schema, View } from './types' */
/** @import { Child } from './dom.js' */
import { askRegistry } from './api.js'
import { fill, h } from './dom.js'
import { absent } from './format.js'
import { indented } from './json.js'
import { live, pagedList } from './live.js'
import { address, card, figures, heading, link, select, table } from './widgets.js'

/** @type {(subject: string, version: number | string, signal: AbortSignal) => Promise<Schema>} */
const schemaOf = (subject, version, signal) => askRegistry(`subjects/${encodeURIComponent(subject)}/versions/${encodeURIComponent(version)}`, signal)

/** @type {(schema: Schema) => string} */
const format = ({ schemaType }) => (schemaType === 'PROTOBUF' ? 'Protobuf' : schemaType === 'JSON' ? 'JSON Schema' : 'Avro')

/** @type {(view: View) => void} */
export function showSchemas({ main, signal }) {
  fill(main, heading('Schemas', null), pagedList(signal, {
    noun: 'subjects',
    everyMs: 0,
    /** @returns {Promise<Page<{ subject: string, latest: Schema | null }>>} */
    load: async (filter, first, length, signal) => {
      /** @type {string[]} */
      const all = await askRegistry('subjects', signal)
      const subjects = all.filter((subject) => subject.toLowerCase().includes(filter.toLowerCase()))
      const rows = subjects.slice(first, first + length).map(async (subject) => ({ subject, latest: await schemaOf(subject, 'latest', signal).catch(() => null) }))
      return { rows: await Promise.all(rows), first, total: subjects.length }
    },
    draw: (rows) => table(rows, 'No schemas.',
      ['Subject', ({ subject }) => link('subject', subject)],
      ['Format', ({ latest }) => (latest ? format(latest) : absent)],
      ['Latest version', ({ latest }) => latest?.version ?? absent, 'number'],
      ['Its id', ({ latest }) => latest?.id ?? absent, 'number'],
    ),
  }))
}

/** @typedef {{ versions: number[], level: string, schema: Schema, earlier: Schema | null }} Subject */

/** @type {(view: View) => void} */
export function showSubject({ main, parameters, signal }) {
  const name = parameters.get('name') ?? ''
  /** @returns {Promise<Subject>} */
  const load = async () => {
    /** @type {[number[], { compatibilityLevel: string }, Schema]} */
    const [versions, config, schema] = await Promise.all([
      askRegistry(`subjects/${encodeURIComponent(name)}/versions`, signal),
      askRegistry(`config/${encodeURIComponent(name)}?defaultToGlobal=true`, signal),
      schemaOf(name, parameters.get('version') ?? 'latest', signal),
    ])
    const before = versions.findLast((version) => version < schema.version)
    return { versions, level: config.compatibilityLevel, schema, earlier: before ? await schemaOf(name, before, signal) : null }
  }
  fill(main, heading(name, ['Schemas', 'schemas']), live(signal, load, drawSubject, 0))
}

/** @type {(subject: Subject) => Child[]} */
function drawSubject({ versions, level, schema, earlier }) {
  const version = select('Version', Object.fromEntries(versions.map((number) => [number, `Version ${number}`])))
  version.value = String(schema.version)
  version.addEventListener('change', () => (location.hash = address('subject', { name: schema.subject, version: version.value })))
  return [
    figures(['Format', format(schema)], ['Versions', versions.length], ['Id of this version', schema.id], ['Compatibility', level]),
    h('section', { class: 'card' },
      h('header', {}, h('h2', {}, 'Definition'), earlier && h('span', { class: 'muted' }, `Marked lines are not in version ${earlier.version}`), version),
      h('pre', {}, ...definition(schema, earlier)),
    ),
    schema.references?.length ? card('References', table(schema.references, '',
      ['Name', (reference) => reference.name, 'mono'],
      ['Subject', ({ subject, version }) => h('a', { href: address('subject', { name: subject, version: String(version) }) }, subject)],
      ['Version', (reference) => reference.version, 'number'],
    )) : null,
  ]
}

/** @type {(schema: Schema, earlier: Schema | null) => Child[]} */
function definition(schema, earlier) {
  const text = indented(schema.schema)
  const lines = text.split('\n')
  const maxMarkedLines = 10_000
  if (!earlier || lines.length > maxMarkedLines) return [text]
  /** @type {(line: string) => string} */
  const bare = (line) => line.replace(/,$/, '')
  const known = new Set(indented(earlier.schema).split('\n').map(bare))
  return lines.map((line) => (known.has(bare(line)) ? `${line}\n` : h('ins', {}, `${line}\n`)))
}
