/** @import { Group, GroupRow, GroupTotals, Member, Page, View } from './types' */
/** @import { Child } from './dom.js' */
import { get } from './api.js'
import { fill, h } from './dom.js'
import { absent, count, duration } from './format.js'
import { live, pagedList } from './live.js'
import { badge, card, figures, heading, link, notice, table } from './widgets.js'

/** @type {(group: GroupTotals) => Child} */
const state = ({ state }) => badge(state, state === 'Stable' ? 'good' : state === 'Empty' ? 'muted' : 'warn')

/** @type {(view: View) => void} */
export function showGroups({ main, signal }) {
  fill(main, heading('Groups', null), pagedList(signal, {
    noun: 'groups',
    /** @returns {Promise<Page<GroupRow> & { partial: boolean }>} */
    load: (filter, first, _, signal) => get('groups', { filter, first: String(first) }, signal),
    draw: (rows, { partial }) => h('div', {}, partial && notice('A broker does not answer, so its groups are left out.', 'warn'), table(rows, 'No groups.',
      ['Name', (group) => link('group', group.name)],
      ['State', state],
      ['Type', (group) => group.type],
      ['Members', (group) => count(group.members), 'number'],
      ['Lag', (group) => (group.error ? h('span', { class: 'warn', title: group.error }, 'unknown') : count(group.lag)), 'number'],
      ['Time lag', (group) => (group.error ? absent : duration(group.time_lag_ms)), 'number'],
    )),
  }))
}

/** @type {(view: View) => void} */
export function showGroup({ main, parameters, signal }) {
  const name = parameters.get('name') ?? ''
  fill(main, heading(name, ['Groups', 'groups']), live(signal, () => get('group', { name }, signal), drawGroup))
}

/**
 * Writes three or more numbers in a row as a range.
 * @type {(numbers: number[]) => string}
 */
function runs(numbers) {
  /** @type {number[][]} */
  const all = []
  for (const number of numbers.toSorted((a, b) => a - b)) {
    const last = all.at(-1)
    if (last?.at(-1) === number - 1) last.push(number)
    else all.push([number])
  }
  return all.map((run) => (run.length < 3 ? run.join(', ') : `${run[0]}–${run.at(-1)}`)).join(', ')
}

/** @type {(member: Member) => string} */
const assignment = (member) => Object.entries(member.assignment).map(([topic, partitions]) => `${topic}: ${runs(partitions)}`).join('; ') || absent

/** @type {(group: Group) => Child[]} */
const drawGroup = (group) => [
  figures(
    ['State', state(group)], ['Lag, in records', count(group.lag)], ['Lag, in time', duration(group.time_lag_ms)],
    ['Members', count(group.members.length)], ['Type', group.type], ['Coordinator', `Broker ${group.coordinator}`],
  ),
  card('Members', table(group.members, 'The group has no members.',
    ['Member', (member) => member.id, 'mono'],
    ['Instance', (member) => member.instance_id ?? absent],
    ['Client', (member) => member.client_id],
    ['Host', (member) => member.host, 'mono'],
    ['Partitions', assignment],
  ), group.assignor && h('footer', {}, `Assignor: ${group.assignor}`)),
  card('Partitions', table(group.partitions, 'The group has no offsets.',
    ['Topic', (row) => link('topic', row.topic)],
    ['Partition', (row) => row.partition],
    ['Member', (row) => row.member ?? absent, 'mono'],
    [group.type === 'share' ? 'Start' : 'Committed', (row) => count(row.committed_offset), 'number'],
    ['End', (row) => count(row.end_offset), 'number'],
    ['Lag', (row) => count(row.lag), 'number'],
    ['Time lag', (row) => duration(row.time_lag_ms), 'number'],
  )),
]
