/** @import { Page, TopicRow, View } from './types' */
/** @import { Child } from './dom.js' */
import { get } from './api.js'
import { fill, h } from './dom.js'
import { bytes, compact, count } from './format.js'
import { openCreateTopic } from './forms.js'
import { pagedList } from './live.js'
import { badge, heading, link, table } from './widgets.js'

/** @type {(view: View) => void} */
export function showTopics({ main, signal }) {
  const internal = h('input', { type: 'checkbox' })
  fill(main,
    heading('Topics', null, h('button', { class: 'primary', click: () => openCreateTopic(main) }, 'New topic')),
    pagedList(signal, {
      noun: 'topics',
      control: h('label', { title: 'Names that begin with _' }, internal, 'Internal'),
      /** @returns {Promise<Page<TopicRow>>} */
      load: (filter, first, _, signal) => get('topics', { filter, first: String(first), internal: internal.checked ? '1' : '' }, signal),
      draw: (rows) => table(rows, 'No topics.',
        ['Name', (topic) => link('topic', topic.name)],
        ['Health', health],
        ['Partitions', (topic) => count(topic.partitions), 'number'],
        ['Replicas', (topic) => topic.replicas, 'number'],
        ['Records', (topic) => count(topic.records), 'number'],
        ['Records a second', rate, 'number'],
        ['Size', (topic) => bytes(topic.bytes), 'number'],
      ),
    }),
  )
}

/** @type {(topic: TopicRow) => string} */
export const rate = (topic) => compact(topic.last_minute === null ? null : topic.last_minute / 60)

/** @type {(topic: TopicRow) => Child} */
export function health({ offline, under_replicated: behind }) {
  if (offline > 0) return badge(`${offline} offline`, 'bad')
  return behind > 0 ? badge(`${behind} under-replicated`, 'warn') : badge('in sync', 'good')
}
