/** @import { Throughput, Topic, View } from './types' */
/** @import { Child } from './dom.js' */
import { get } from './api.js'
import { chart } from './chart.js'
import * as partition from './cluster.js'
import { fill, h, refill } from './dom.js'
import { absent, bytes, count } from './format.js'
import { openProduce } from './forms.js'
import { keepDrawn, live, refreshMs, turns } from './live.js'
import { recordBrowser } from './records.js'
import { health, rate } from './topics.js'
import { address, badge, card, empty, figures, heading, select, table, tabs } from './widgets.js'

/** @type {(view: View) => void} */
export function showTopic({ main, parameters, signal }) {
  const name = parameters.get('name') ?? ''
  const tab = parameters.get('tab') ?? 'records'
  const drawTab = tab === 'partitions' ? drawPartitions : tab === 'configs' ? drawConfigs : null
  const browser = drawTab ? null : recordBrowser(name, signal)
  const [state, details] = [h('span'), h('div', { class: 'stack' })]
  /** @type {(topic: Topic) => Child[]} */
  const draw = (topic) => {
    fill(state, health(topic))
    if (drawTab) refill(details, drawTab(topic))
    return [figures(
      ['Records', count(topic.records)], ['Records a second', rate(topic)], ['Size', bytes(topic.bytes)],
      ['Partitions', count(topic.partitions)], ['Replicas', topic.replicas],
    )]
  }
  /** @type {(label: string) => [string, string, boolean]} */
  const tabOf = (label) => [label, address('topic', { name, tab: label.toLowerCase() }), tab === label.toLowerCase()]
  const produce = () => openProduce(main, name, () => browser?.reload())
  fill(main,
    heading(name, ['Topics', 'topics'], state, h('button', { class: 'primary', click: produce }, 'Produce a record')),
    live(signal, () => get('topic', { name }, signal), draw, tab === 'configs' ? 0 : refreshMs),
    throughput(name, signal),
    tabs(...['Records', 'Partitions', 'Configs'].map(tabOf)),
    browser?.element ?? details,
  )
}

/** The chart has 60 steps, of this many seconds. It is kept from one topic to the next. */
let step = '15'

/** @type {(topic: string, outer: AbortSignal) => HTMLElement} */
function throughput(topic, outer) {
  const nextTurn = turns(outer)
  const range = select('Range', { 1: 'Last minute', 15: 'Last 15 minutes', 60: 'Last hour', 360: 'Last 6 hours', 1440: 'Last day', 10080: 'Last week' })
  const body = h('div')
  const show = () => {
    const signal = nextTurn()
    step = range.value
    /** @type {(loaded: Throughput) => Child[]} */
    const draw = ({ counts, start_ms: start, step_ms: stepMs }) => [chart(counts.map((count) => (count * 1000) / stepMs), start, stepMs)]
    keepDrawn(body, signal, () => get('throughput', { topic, step }, signal), draw, step === '1' ? refreshMs : 5 * refreshMs)
  }
  range.value = step
  range.addEventListener('change', show)
  show()
  return h('section', { class: 'card' }, h('header', {}, h('h2', {}, 'Records a second, by their timestamps'), range), body)
}

/** @type {(topic: Topic) => Child} */
const drawPartitions = (topic) => card('', table(topic.offsets, '',
  ['Partition', (row) => row.partition],
  ['State', partition.health],
  ['Leader', (row) => row.leader ?? absent],
  ['Replicas', partition.replicas],
  ['Start offset', (row) => count(row.start_offset), 'number'],
  ['End offset', (row) => count(row.end_offset), 'number'],
))

/** @type {(topic: Topic) => Child} */
function drawConfigs({ configs }) {
  if (!configs) return card('', empty('Showing the configs needs the permission describe-configs on the topic.'))
  const ownFirst = configs.toSorted((a, b) => Number(b.source === 'topic') - Number(a.source === 'topic'))
  return card('', table(ownFirst, '',
    ['Config', (config) => config.name, 'mono'],
    ['Value', (config) => config.value ?? absent, 'mono'],
    ['Set by', ({ source }) => badge(source, source === 'topic' ? 'good' : 'muted')],
  ))
}
