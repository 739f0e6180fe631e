/** @import { Result, View } from './types' */
/** @import { Column } from './widgets.js' */
import { runSQL } from './api.js'
import { fill, h } from './dom.js'
import { duration, plural, problem } from './format.js'
import { graph } from './graph.js'
import { turns } from './live.js'
import { card, heading, notice, table } from './widgets.js'

const draftKey = 'sillage-sql'

/** @type {(view: View) => void} */
export function showSQL({ main, signal: outer }) {
  const nextTurn = turns(outer)
  const editor = h('textarea', { class: 'editor', 'aria-label': 'SQL', spellcheck: 'false' })
  editor.addEventListener('input', () => sessionStorage.setItem(draftKey, editor.value))
  editor.value = sessionStorage.getItem(draftKey) ?? 'SHOW TABLES;'
  const follow = h('input', { type: 'checkbox' })
  const stop = h('button', { hidden: true, click: () => (nextTurn(), settle('Stopped.')) }, 'Stop')
  const status = h('span', { class: 'grow', role: 'status' }, 'Ctrl+Enter runs the script, or the part that is selected.')
  const [trouble, results] = [h('div', { class: 'stack' }), h('div', { class: 'stack' })]

  /** @type {(text: string, isRunning?: boolean) => void} */
  function settle(text, isRunning = false) {
    fill(status, text)
    stop.hidden = !isRunning
  }

  async function run() {
    const [signal, began, follows] = [nextTurn(), performance.now(), follow.checked]
    fill(trouble)
    fill(results)
    settle(follows ? 'Following…' : 'Running…', true)
    try {
      await runSQL(script(editor), follows, signal, (result) => place(results, result.statement, drawResult(result, follows)))
      settle(`Done in ${duration(performance.now() - began)}.`)
    } catch (error) {
      if (signal.aborted) return
      fill(trouble, notice(problem(error), 'bad'))
      pointAt(editor, problem(error))
      settle('Failed.')
    }
  }

  editor.addEventListener('keydown', (event) => {
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) run()
  })
  fill(main, heading('SQL', null),
    card('', editor, h('footer', {}, status, h('label', { title: 'Keep a query running as records come' }, follow, 'Follow'), stop, h('button', { class: 'primary', click: run }, 'Run'))),
    trouble, results)
  editor.focus()
}

/**
 * Blanks what is before a selection, so that an error's line and column are the editor's.
 * @type {(editor: HTMLTextAreaElement) => string}
 */
function script({ value, selectionStart: start, selectionEnd: end }) {
  return start === end ? value : value.slice(0, start).replace(/[^\n]/gu, ' ') + value.slice(start, end)
}

/** @type {(editor: HTMLTextAreaElement, message: string) => void} */
function pointAt(editor, message) {
  const [, line, column] = /^Line (\d+), column (\d+)/.exec(message)?.map(Number) ?? []
  if (!line) return
  const lines = editor.value.split('\n')
  const at = [...lines.slice(0, line - 1), [...(lines[line - 1] ?? '')].slice(0, column - 1).join('')].join('\n').length
  editor.focus()
  editor.setSelectionRange(at, at)
}

/** @type {(results: HTMLElement, index: number, drawn: HTMLElement) => void} */
function place(results, index, drawn) {
  const earlier = results.children[index]
  const { scrollTop, scrollLeft } = earlier?.querySelector('.scroll') ?? {}
  if (earlier) earlier.replaceWith(drawn)
  else results.append(drawn)
  drawn.querySelector('.scroll')?.scrollTo(scrollLeft ?? 0, scrollTop ?? 0)
}

/** @type {(result: Result, follows: boolean) => HTMLElement} */
function drawResult({ columns, rows, partial, plan, notes }, follows) {
  /** @type {Column<(string | null)[]>[]} */
  const cells = (columns ?? []).map(({ name, numeric }, i) => [name, (row) => row[i] ?? h('i', { class: 'muted' }, 'NULL'), numeric ? 'number' : undefined])
  const total = `${plural(rows?.length ?? 0, 'row')}${partial ? ' shown; there are more, which broker sql prints' : ''}`
  return h('div', { class: 'stack tall' },
    ...(notes ?? []).map((note) => notice(note, /^(Dropped \d|Skipped|Broker \d)/.test(note) ? 'warn' : 'good')),
    plan && card('Plan', graph(plan)),
    columns && card('', table(rows ?? [], follows ? 'No rows yet.' : 'No rows.', ...cells), rows?.length ? h('footer', {}, total) : null),
  )
}
