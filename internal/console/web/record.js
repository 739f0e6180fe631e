/** @import { LogRecord, Part } from './types' */
/** @import { Child } from './dom.js' */
import { h } from './dom.js'
import { bytes, moment, plural } from './format.js'
import { coloured, indented } from './json.js'

const previewCharacters = 300

export const recordHeadings = () => h('div', { class: 'head' }, ...['Partition', 'Offset', 'Time', 'Key', 'Value'].map((name) => h('span', {}, name)))

/**
 * A record's line, which opens to show all of it.
 * @type {(record: LogRecord) => HTMLElement}
 */
export function recordRow(record) {
  const row = h('details', {}, h('summary', {},
    h('span', {}, record.partition), h('span', {}, record.offset), h('span', { class: 'muted' }, moment(record.time_ms)),
    preview(record.key), preview(record.value),
  ))
  row.addEventListener('toggle', () => row.append(whole(record)), { once: true })
  return row
}

/** @type {(part: Part | null) => HTMLElement} */
const preview = (part) =>
  part ? h('code', {}, part.form === 'hex' && '0x', ...coloured(part.text.slice(0, previewCharacters))) : h('code', { class: 'muted' }, h('i', {}, 'null'))

/** @type {(record: LogRecord) => HTMLElement} */
const whole = (record) => h('div', { class: 'stack padded' },
  section('Key', record.key),
  section('Value', record.value),
  ...record.headers.map((header) => section(`Header ${header.key}`, header.value)),
  record.more_headers > 0 && h('span', { class: 'muted' }, `${plural(record.more_headers, 'more header')} left out`),
)

/** @type {(name: string, part: Part | null) => Child} */
function section(name, part) {
  const facts = part ? [bytes(part.bytes), part.schema_id ? `${part.form} schema ${part.schema_id}` : part.form, part.cut && 'only its start is shown'] : ['null']
  return h('div', {},
    h('h3', {}, h('bdi', {}, name), ...facts.map((fact) => fact && ` · ${fact}`)),
    part?.problem && h('div', { class: 'warn' }, `Not decoded: ${part.problem}`),
    part && h('pre', {}, ...coloured(indented(part.text))),
  )
}
