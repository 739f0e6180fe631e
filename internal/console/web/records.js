/** @import { Found } from './types' */
import { post } from './api.js'
import { fill, h } from './dom.js'
import { plural, problem } from './format.js'
import { pause, turns } from './live.js'
import { recordHeadings, recordRow } from './record.js'
import { notice, select } from './widgets.js'

const tailMs = 500
const maxTailRows = 200
const maxRows = 2000
const enoughMatches = 50

/** @type {(topic: string, outer: AbortSignal) => { element: HTMLElement, reload: () => void }} */
export function recordBrowser(topic, outer) {
  const nextTurn = turns(outer)
  const from = select('From', { newest: 'Newest first', oldest: 'Oldest first', offset: 'From an offset', time: 'From a time (UTC)' })
  const offset = h('input', { type: 'number', min: 0, value: 0, required: true, 'aria-label': 'Offset' })
  const time = h('input', { type: 'datetime-local', step: 1, required: true, 'aria-label': 'Time', value: new Date(Date.now() - 600_000).toISOString().slice(0, 19) })
  const partition = h('input', { type: 'number', min: 0, placeholder: 'Any partition', 'aria-label': 'Partition' })
  const text = h('input', { type: 'search', class: 'grow', placeholder: 'Search keys, values and headers', 'aria-label': 'Search' })
  const tail = h('button', { type: 'button', 'aria-pressed': 'false' }, 'Live')
  const more = h('button', {}, 'More')
  const stop = h('button', { click: () => (nextTurn(), settle()) }, 'Stop')
  const [rows, status, trouble] = [h('div', { class: 'records' }), h('span', { class: 'grow', role: 'status' }), h('div')]
  const form = h('form', { class: 'row grow' }, from, offset, time, partition, text, h('button', {}, 'Search'), tail)

  /** @type {Record<string, unknown>} */
  let request = {}
  /** @type {object | undefined} */
  let left
  let [scanned, offline] = [0, 0]
  const shown = () => rows.childElementCount - 1
  const hasMore = () => left !== undefined && Object.keys(left).length > 0

  /** @type {(doing?: string) => void} */
  function settle(doing) {
    const end = hasMore() ? '' : shown() > 0 ? ', and no more' : ''
    const searched = request.text !== '' && ` among ${plural(scanned, 'record')} read`
    const unread = offline > 0 && ` ${plural(offline, 'partition')} offline, and not read.`
    fill(status, doing && `${doing} `, plural(shown(), 'record'), searched, doing ? '' : end, '.', unread)
    stop.hidden = doing !== 'Searching…'
    more.hidden = doing !== undefined || !hasMore()
  }

  /** @type {(work: (signal: AbortSignal) => Promise<void>) => Promise<void>} */
  async function attempt(work) {
    const signal = nextTurn()
    fill(trouble)
    try {
      await work(signal)
    } catch (error) {
      if (!signal.aborted) fill(trouble, notice(problem(error), 'bad'))
    }
    if (!signal.aborted) settle()
  }

  /** @type {(extra: object, signal: AbortSignal) => Promise<Found>} */
  async function ask(extra, signal) {
    /** @type {Found} */
    const found = await post('search', { ...request, ...extra }, signal)
    signal.throwIfAborted()
    scanned += found.scanned
    offline = found.offline
    return found
  }

  /** @type {(signal: AbortSignal) => Promise<void>} */
  async function page(signal) {
    let matches = 0
    do {
      settle('Searching…')
      const found = await ask({ left }, signal)
      rows.append(...found.records.map(recordRow))
      while (shown() > maxRows) rows.children[1].remove()
      left = found.left
      matches += found.records.length
    } while (hasMore() && matches < enoughMatches)
  }

  /** @type {(signal: AbortSignal) => Promise<void>} */
  async function follow(signal) {
    /** @type {object | undefined} */
    let since
    for (; !signal.aborted; await pause(tailMs, signal)) {
      try {
        const found = await ask({ since }, signal)
        const skips = since && Object.keys(found.left).length > 0
        rows.children[0].after(...found.records.map(recordRow))
        while (shown() > maxTailRows) rows.lastElementChild?.remove()
        since = { ...since, ...found.ends } // A partition that is offline for a while keeps its place.
        fill(trouble)
        settle(skips ? 'Live, and skipping some to keep up.' : 'Live.')
      } catch (error) {
        if (!signal.aborted) fill(trouble, notice(problem(error), 'bad'))
      }
    }
  }

  /** @type {(isLive?: boolean) => void} */
  function reload(isLive = tail.ariaPressed === 'true') {
    if (isLive) from.value = 'newest'
    tail.ariaPressed = String(isLive)
    offset.hidden = offset.disabled = from.value !== 'offset'
    time.hidden = time.disabled = from.value !== 'time'
    if (!form.reportValidity()) return
    const at = from.value === 'time' ? time.valueAsNumber : offset.valueAsNumber
    request = { topic, from: from.value, at, text: text.value, partition: partition.value === '' ? null : partition.valueAsNumber }
    left = undefined
    scanned = 0
    fill(rows, recordHeadings())
    settle('Searching…')
    attempt(isLive ? follow : page)
  }

  form.addEventListener('submit', (event) => (event.preventDefault(), reload()))
  from.addEventListener('change', () => reload(false))
  more.addEventListener('click', () => attempt(page))
  tail.addEventListener('click', () => {
    if (tail.ariaPressed !== 'true') return reload(true)
    tail.ariaPressed = 'false'
    nextTurn()
    settle('Paused.')
  })
  reload()
  const element = h('section', { class: 'card' }, h('header', {}, form), trouble, h('div', { class: 'scroll' }, rows), h('footer', {}, status, stop, more))
  return { element, reload: () => reload() }
}
