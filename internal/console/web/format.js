export const absent = '–'

const whole = new Intl.NumberFormat('en')
const brief = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 })

/** @type {(value: number | null | undefined) => string} */
export const count = (value) => (typeof value === 'number' ? whole.format(value) : absent)

/** @type {(value: number | null) => string} */
export const compact = (value) => (value === null ? absent : brief.format(value))

/** @type {(value: number, noun: string) => string} */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`

/** @type {(value: number | null) => string} */
export function bytes(value) {
  if (value === null) return absent
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB']
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, value)) / 10))
  const scaled = value / 1024 ** power
  return `${scaled.toFixed(power > 0 && scaled < 100 ? 1 : 0)} ${units[power]}`
}

/** @type {(ms: number | null) => string} */
export function duration(ms) {
  if (ms === null) return absent
  const seconds = Math.floor(ms / 1000)
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)]
  if (minutes < 1) return `${Math.floor(ms / 100) / 10} s`
  if (hours < 1) return `${minutes} min ${seconds % 60} s`
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`
}

/**
 * Times are in UTC, as in SQL and on the command line.
 * @type {(ms: number | undefined) => string}
 */
export function moment(ms) {
  const date = new Date(ms ?? NaN)
  return Number.isNaN(date.getTime()) ? absent : date.toISOString().replace('T', ' ').slice(0, -1)
}

/** @type {(error: unknown) => string} */
export function problem(error) {
  const text = error instanceof Error ? error.message : String(error)
  return text.charAt(0).toUpperCase() + text.slice(1)
}
