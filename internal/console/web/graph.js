import { h } from './dom.js'

/** @typedef {{ text: string, inputs: Step[] }} Step */

/**
 * Draws the text of EXPLAIN, where a step's inputs follow it two spaces further in, so that rows flow down.
 * @type {(plan: string) => HTMLElement}
 */
export function graph(plan) {
  const [first, ...lines] = plan.trimEnd().split('\n')
  /** @type {Step[]} */
  const path = [{ text: first, inputs: [] }]
  for (const line of lines) {
    const depth = (line.length - line.trimStart().length) / 2
    const consumer = path[depth - 1]
    if (consumer) {
      path.splice(depth, Infinity, { text: line.trimStart(), inputs: [] })
      consumer.inputs.push(path[depth])
    } else {
      path[path.length - 1].text += ` ${line}` // A string in the query has a line break.
    }
  }
  return h('div', { class: 'scroll padded' }, h('div', { class: 'graph' }, drawStep(path[0], true)))
}

/** @type {(step: Step, isLast: boolean) => HTMLElement} */
const drawStep = ({ text, inputs }, isLast) => h('div', { class: 'step' },
  inputs.length > 0 && h('div', { class: 'inputs' }, ...inputs.map((input) => drawStep(input, false))),
  h('div', { class: `node mono${isLast || inputs.length === 0 ? ' edge' : ''}` }, text),
)
