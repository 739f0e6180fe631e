/** @import { Child } from './dom.js' */
import { post } from './api.js'
import { fill, h } from './dom.js'
import { problem } from './format.js'
import { address, notice } from './widgets.js'

/** @type {(label: string, control: HTMLElement) => HTMLElement} */
const field = (label, control) => h('label', { class: 'field' }, h('span', {}, label), control)

/** @type {(input: HTMLInputElement) => number | undefined} */
const optionalNumber = (input) => (input.value === '' ? undefined : input.valueAsNumber)

/** @type {(area: HTMLTextAreaElement) => [name: string, value: string][]} */
const pairs = (area) => area.value.split('\n').filter((line) => line.trim() !== '').map((line) => {
  const equals = line.indexOf('=')
  if (equals < 1) throw new Error(`"${line}" is not name=value`)
  return [line.slice(0, equals).trim(), line.slice(equals + 1)]
})

/**
 * The dialog stays open after a failure, with what was typed. submit returns what to say of a success.
 * @type {(main: HTMLElement, title: string, verb: string, submit: () => Promise<string>, ...fields: Child[]) => void}
 */
function openDialog(main, title, verb, submit, ...fields) {
  const [outcome, confirm] = [h('div', { class: 'stack' }), h('button', { class: 'primary' }, verb)]
  const buttons = h('div', { class: 'row' }, h('span', { class: 'grow' }), h('button', { type: 'button', click: () => dialog.close() }, 'Close'), confirm)
  const form = h('form', { class: 'stack' }, h('h2', {}, title), ...fields, outcome, buttons)
  /** @type {HTMLDialogElement} */
  const dialog = h('dialog', { 'aria-label': title }, form)
  dialog.addEventListener('close', () => dialog.remove())
  form.addEventListener('submit', async (event) => {
    event.preventDefault()
    confirm.disabled = true
    fill(outcome, await submit().then((said) => notice(said, 'good'), (error) => notice(problem(error), 'bad')))
    confirm.disabled = false
  })
  main.append(dialog)
  dialog.showModal()
}

/** @type {(main: HTMLElement) => void} */
export function openCreateTopic(main) {
  const name = h('input', { required: true, spellcheck: 'false' })
  const partitions = h('input', { type: 'number', min: 1, max: 2 ** 31 - 1, placeholder: 'Default' })
  const replicas = h('input', { type: 'number', min: 1, max: 2 ** 15 - 1, placeholder: 'Default' })
  const configs = h('textarea', { rows: 3, placeholder: 'cleanup.policy=compact', spellcheck: 'false' })
  const submit = async () => {
    const wanted = { name: name.value.trim(), partitions: optionalNumber(partitions), replicas: optionalNumber(replicas) }
    await post('topics', { ...wanted, configs: Object.fromEntries(pairs(configs)) }, null)
    location.hash = address('topic', { name: wanted.name })
    return 'Created.'
  }
  openDialog(main, 'New topic', 'Create', submit,
    field('Name', name), h('div', { class: 'row' }, field('Partitions', partitions), field('Replicas', replicas)), field('Configs, one a line', configs))
}

/** @type {(main: HTMLElement, topic: string, onStored: () => void) => void} */
export function openProduce(main, topic, onStored) {
  const key = h('input', { placeholder: 'None', spellcheck: 'false' })
  const partition = h('input', { type: 'number', min: 0, max: 2 ** 31 - 1, placeholder: 'By its key' })
  const value = h('textarea', { rows: 6, spellcheck: 'false' })
  const headers = h('textarea', { rows: 2, placeholder: 'source=console', spellcheck: 'false' })
  const encode = h('input', { type: 'checkbox' })
  const tombstone = h('input', { type: 'checkbox' })
  tombstone.addEventListener('change', () => (value.disabled = tombstone.checked))
  const submit = async () => {
    /** @type {{ partition: number, offset: number }} */
    const stored = await post('records', {
      topic, partition: optionalNumber(partition), key: key.value || null, value: tombstone.checked ? null : value.value,
      headers: pairs(headers).map(([key, value]) => ({ key, value })), encode: encode.checked,
    }, null)
    onStored()
    return `Stored in partition ${stored.partition} at offset ${stored.offset}.`
  }
  openDialog(main, 'Produce a record', 'Produce', submit,
    h('div', { class: 'row' }, field('Key', key), field('Partition', partition)), field('Value', value),
    h('div', {}, h('label', {}, encode, `Encode this JSON with the latest schema of ${topic}-value`), h('label', {}, tombstone, 'Send null, a tombstone')),
    field('Headers, one a line', headers))
}
