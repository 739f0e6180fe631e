/** @import { Child } from './dom.js' */
import { h } from './dom.js'

/** @typedef {'good' | 'warn' | 'bad' | 'muted'} Tone */
/**
 * @template T
 * @typedef {[heading: string, cell: (row: T) => Child, style?: 'number' | 'mono']} Column
 */

/** @type {(page: string, parameters?: Record<string, string>) => string} */
export const address = (page, parameters) => `#/${page}${parameters ? `?${new URLSearchParams(parameters)}` : ''}`

/** @type {(page: string, name: string) => HTMLElement} */
export const link = (page, name) => h('a', { href: address(page, { name }) }, name)

/** @type {(title: string, under: [label: string, page: string] | null, ...actions: Child[]) => HTMLElement} */
export function heading(title, under, ...actions) {
  document.title = `${title} · Sillage`
  return h('header', {}, h('h1', {}, under && h('a', { href: address(under[1]) }, under[0]), h('bdi', {}, title)), ...actions)
}

/** @type {(title: string, ...content: Child[]) => HTMLElement} */
export const card = (title, ...content) => h('section', { class: 'card' }, title && h('header', {}, h('h2', {}, title)), ...content)

/** @type {(text: string, tone: Tone) => HTMLElement} */
export const badge = (text, tone) => h('span', { class: `badge ${tone}` }, text)

/** @type {(text: string, tone: Tone) => HTMLElement} */
export const notice = (text, tone) => h('p', { class: `notice ${tone}`, role: tone === 'bad' ? 'alert' : 'status' }, text)

/** @type {(text: string) => HTMLElement} */
export const empty = (text) => h('p', { class: 'empty' }, text)

/** @type {(...all: [label: string, value: Child, tone?: Tone | false][]) => HTMLElement} */
export const figures = (...all) =>
  h('dl', { class: 'figures' }, ...all.map(([label, value, tone]) => h('div', { class: 'card' }, h('dt', {}, label), h('dd', { class: tone }, value))))

/** @type {(...all: [label: string, href: string, isCurrent: boolean][]) => HTMLElement} */
export const tabs = (...all) => h('div', { class: 'tabs' }, ...all.map(([label, href, isCurrent]) => h('a', { href, 'aria-current': isCurrent && 'page' }, label)))

/** @type {(label: string, options: Record<string, string>) => HTMLSelectElement} */
export const select = (label, options) =>
  h('select', { 'aria-label': label }, ...Object.entries(options).map(([value, text]) => h('option', { value }, text)))

const maxTableRows = 1000

/** @type {<T>(rows: T[], ifEmpty: string, ...columns: Column<T>[]) => HTMLElement} */
export function table(rows, ifEmpty, ...columns) {
  if (rows.length === 0) return empty(ifEmpty)
  const head = h('tr', {}, ...columns.map(([name, , style]) => h('th', { class: style === 'number' && style }, name)))
  const body = rows.slice(0, maxTableRows).map((row) => h('tr', {}, ...columns.map(([, cell, style]) => h('td', { class: style }, cell(row)))))
  const more = rows.length > maxTableRows && empty(`${rows.length - maxTableRows} more are left out.`)
  return h('div', { class: 'scroll' }, h('table', {}, h('thead', {}, head), h('tbody', {}, ...body)), more)
}
