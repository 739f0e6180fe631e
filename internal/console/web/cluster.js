/** @import { Cluster, Move, Page, Partition, View } from './types' */
/** @import { Child } from './dom.js' */
import { get } from './api.js'
import { fill, h } from './dom.js'
import { absent, bytes, count } from './format.js'
import { live } from './live.js'
import { badge, card, figures, heading, link, notice, table } from './widgets.js'

/** @type {(view: View) => void} */
export function showCluster({ main, signal }) {
  fill(main, heading('Cluster', null), live(signal, () => get('cluster', {}, signal), drawCluster))
}

/** @type {(cluster: Cluster) => Child[]} */
function drawCluster(cluster) {
  const { brokers, offline, under_replicated: behind, moves } = cluster
  const up = brokers.filter((broker) => broker.state !== 'down').length
  return [
    !cluster.has_leader && notice('The metadata has no leader: a majority of its voters is down or cut off.', 'bad'),
    figures(
      ['Brokers up', `${up} of ${brokers.length}`, up < brokers.length && 'bad'],
      ['Topics', count(cluster.topics)],
      ['Partitions', count(cluster.partitions)],
      ['Offline', count(offline.total), offline.total > 0 && 'bad'],
      ['Under-replicated', count(behind.total), behind.total > 0 && 'warn'],
      ['Moving', cluster.has_leader ? count(moves.total) : absent],
    ),
    card('Brokers', table(brokers, '',
      ['Broker', (broker) => broker.id],
      ['State', ({ state }) => badge(state, state === 'up' ? 'good' : state === 'down' ? 'bad' : 'warn')],
      ['Addresses', (broker) => broker.addresses.join(', '), 'mono'],
      ['Rack', (broker) => broker.rack || absent],
      ['Metadata', (broker) => broker.role || absent],
      ['Leaders', (broker) => count(broker.leaders), 'number'],
      ['Replicas', (broker) => count(broker.replicas), 'number'],
    ), h('footer', {}, 'Cluster', h('code', {}, cluster.id))),
    card('Replica health', table([...offline.rows, ...behind.rows], 'Every partition has a leader, and every replica is in sync.',
      ['Topic', (partition) => link('topic', partition.topic)],
      ['Partition', (partition) => partition.partition],
      ['State', health],
      ['Leader', (partition) => partition.leader ?? absent],
      ['Replicas', replicas],
    ), leftOut(offline, behind)),
    card('Moves', table(moves.rows, cluster.has_leader ? 'No partition is moving.' : 'Unknown while the metadata has no leader.',
      ['Topic', (move) => link('topic', move.topic)],
      ['Partition', (move) => move.partition],
      ['From', (move) => move.from.join(', ')],
      ['To', (move) => move.to.join(', ')],
      ['Copied', progress],
    ), leftOut(moves)),
  ]
}

/** @type {(partition: Omit<Partition, 'topic'>) => Child} */
export function health({ leader, replicas, isr }) {
  if (leader === null) return badge('offline', 'bad')
  return isr.length < replicas.length ? badge('under-replicated', 'warn') : badge('in sync', 'good')
}

/** @type {(partition: Omit<Partition, 'topic'>) => Child} */
export const replicas = ({ replicas, isr }) =>
  h('span', { class: 'row' }, ...replicas.map((id) => (isr.includes(id) ? badge(String(id), 'muted') : badge(`${id} behind`, 'warn'))))

/** @type {(move: Move) => Child} */
const progress = ({ copied_bytes: copied, total_bytes: total }) =>
  h('span', {}, h('progress', { value: copied, max: Math.max(total, 1) }), `${bytes(copied)} of ${bytes(total)}`)

/** @type {(...pages: Page<unknown>[]) => Child} */
function leftOut(...pages) {
  const more = pages.reduce((sum, page) => sum + page.total - page.rows.length, 0)
  return more > 0 && h('footer', {}, `${count(more)} more are listed by`, h('code', {}, 'broker cluster status --format json'))
}
