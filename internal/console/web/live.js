/** @import { Child } from './dom.js' */
/** @import { Page } from './types' */
import { fill, h, refill } from './dom.js'
import { count, problem } from './format.js'
import { empty, notice } from './widgets.js'

export const refreshMs = 2000
const typingPauseMs = 150
const pageRows = 50

/**
 * Also waits for a tab that is hidden to be shown.
 * @type {(ms: number, signal: AbortSignal) => Promise<void>}
 */
export async function pause(ms, signal) {
  do await new Promise((resolve) => setTimeout(resolve, ms))
  while (document.hidden && !signal.aborted)
}

/**
 * Returns a function that ends the work it began last, and gives the next its signal.
 * @type {(outer: AbortSignal) => () => AbortSignal}
 */
export function turns(outer) {
  let current = new AbortController()
  return () => {
    current.abort()
    current = new AbortController()
    return AbortSignal.any([outer, current.signal])
  }
}

/**
 * Keeps an element drawn from what load returns. A failure is shown above what was drawn last.
 * @template T
 * @param {HTMLElement} element
 * @param {AbortSignal} signal
 * @param {() => Promise<T>} load
 * @param {(loaded: T) => Child[]} draw
 * @param {number} everyMs With 0, it loads once.
 */
export async function keepDrawn(element, signal, load, draw, everyMs = refreshMs) {
  let drawn = ''
  if (!element.hasChildNodes()) fill(element, empty('Loading…'))
  while (!signal.aborted) {
    const began = performance.now()
    try {
      const loaded = await load()
      const text = JSON.stringify(loaded)
      if (!signal.aborted && text !== drawn && !(drawn && isInUse(element))) {
        refill(element, ...draw(loaded))
        drawn = text
      }
    } catch (error) {
      if (signal.aborted) return
      const stale = drawn ? [...element.children].filter((child) => child.role !== 'alert') : []
      refill(element, notice(problem(error), 'bad'), ...stale)
      drawn &&= 'stale'
    }
    if (everyMs === 0) return
    // A cluster that is slow to answer is asked less often.
    await pause(Math.max(everyMs, 5 * (performance.now() - began)), signal)
  }
}

/**
 * Drawing again would drop a selection, or the keyboard's place.
 * @type {(element: HTMLElement) => boolean}
 */
function isInUse(element) {
  const selection = getSelection()
  return element.querySelector(':focus-visible') !== null || (selection !== null && !selection.isCollapsed && element.contains(selection.anchorNode))
}

/** @type {<T>(signal: AbortSignal, load: () => Promise<T>, draw: (loaded: T) => Child[], everyMs?: number) => HTMLElement} */
export function live(signal, load, draw, everyMs) {
  const element = h('div', { class: 'stack' })
  keepDrawn(element, signal, load, draw, everyMs)
  return element
}

/**
 * A list that is filtered by name and shown a page at a time, so that its length costs the browser nothing.
 * @template {Page<unknown>} P
 * @param {AbortSignal} outer
 * @param {object} list
 * @param {string} list.noun
 * @param {(filter: string, first: number, rows: number, signal: AbortSignal) => Promise<P>} list.load
 * @param {(rows: P['rows'], page: P) => Child} list.draw
 * @param {HTMLElement} [list.control] Its changes load the list again.
 * @param {number} [list.everyMs]
 * @returns {HTMLElement}
 */
export function pagedList(outer, { noun, load, draw, control, everyMs }) {
  const nextTurn = turns(outer)
  const filter = h('input', { type: 'search', class: 'grow', placeholder: `Filter ${noun}`, 'aria-label': `Filter ${noun}` })
  const [body, range] = [h('div'), h('span', { class: 'grow' })]
  let first = 0
  const previous = h('button', { disabled: true, click: () => show(first - pageRows) }, 'Previous')
  const next = h('button', { disabled: true, click: () => show(first + pageRows) }, 'Next')

  /** @type {(from: number, afterMs?: number) => Promise<void>} */
  async function show(from, afterMs = 0) {
    const signal = nextTurn()
    await new Promise((resolve) => setTimeout(resolve, afterMs))
    await keepDrawn(body, signal, () => load(filter.value, from, pageRows, signal), (page) => {
      first = page.first
      previous.disabled = first === 0
      next.disabled = first + pageRows >= page.total
      fill(range, page.total > 0 && `${count(first + 1)}–${count(first + page.rows.length)} of ${count(page.total)}`)
      return [draw(page.rows, page)]
    }, everyMs)
  }
  filter.addEventListener('input', () => show(0, typingPauseMs))
  control?.addEventListener('change', () => show(0))
  show(0)
  return h('section', { class: 'card' }, h('header', {}, filter, control), body, h('footer', {}, range, previous, next))
}
