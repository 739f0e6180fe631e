import { h, svg } from './dom.js'
import { compact, moment } from './format.js'

const dayMs = 24 * 60 * 60 * 1000

/** @type {(most: number) => number} */
function roundTop(most) {
  const power = 10 ** Math.floor(Math.log10(most || 1))
  return power * ([1, 2, 3, 4, 6, 8].find((multiple) => multiple * power >= most) ?? 10)
}

/**
 * Draws a rate for each step of time.
 * @type {(rates: number[], startMs: number, stepMs: number) => HTMLElement}
 */
export function chart(rates, startMs, stepMs) {
  const width = rates.length
  const top = roundTop(Math.max(...rates))
  const heights = rates.map((rate) => (100 * (1 - rate / top)).toFixed(2))
  const line = `M0 ${heights[0]}${heights.map((y, i) => `L${i + 0.5} ${y}`).join('')}H${width}`
  /** @type {(steps: number) => string} */
  const time = (steps) => moment(startMs + steps * stepMs).slice(...(width * stepMs >= dayMs ? [5, 16] : [11, 19]))
  const summary = `From ${time(0)} to ${time(width)}, at most ${compact(Math.max(...rates))} a second`
  return h('div', { class: 'chart' },
    h('div', { class: 'levels' }, ...[top, top / 2, 0].map((level) => h('span', {}, compact(level)))),
    svg('svg', { viewBox: `0 0 ${width} 100`, preserveAspectRatio: 'none', role: 'img', 'aria-label': summary },
      svg('path', { class: 'grid', d: `M0 0H${width}M0 50H${width}M0 100H${width}` }),
      svg('path', { class: 'area', d: `${line}V100H0Z` }),
      svg('path', { class: 'line', d: line }),
      ...rates.map((rate, i) => svg('rect', { x: i, width: 1, height: 100 }, svg('title', {}, `${time(i)}: ${compact(rate)} a second`))),
    ),
    h('div', { class: 'times' }, ...[0, 1, 2, 3, 4].map((quarter) => h('span', {}, time((quarter * width) / 4)))),
  )
}
