/** @import { Child } from './dom.js' */
import { h } from './dom.js'

// JSON is laid out from its own text, since parsing would round large numbers and reorder names.
const tokens = /"(?:[^"\\]|\\.)*"(?:\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],"]+/g
const maxIndent = 32
// Each token becomes an element, and too many would stall the page.
const maxColouredCharacters = 16_384

/** @type {(text: string) => string[] | null} */
function tokensOf(text) {
  try {
    return typeof JSON.parse(text) === 'object' ? text.match(tokens) : null
  } catch {
    return null
  }
}

/**
 * Returns a line for each member of a JSON document, and any other text as it is.
 * @type {(text: string) => string}
 */
export function indented(text) {
  let depth = 0
  const newline = () => `\n${'  '.repeat(Math.min(depth, maxIndent))}`
  return tokensOf(text)?.map((token) => {
    if (token === '{' || token === '[') depth++
    if (token === '}' || token === ']') return depth--, newline() + token
    if (token === '{' || token === '[' || token === ',') return token + newline()
    return token.endsWith(':') ? `${token} ` : token
  }).join('') ?? text
}

/**
 * Colours text that is JSON, or the start of some.
 * @type {(text: string) => Child[]}
 */
export function coloured(text) {
  if (!/^[{[]/.test(text) || text.length > maxColouredCharacters) return [text]
  return text.split(new RegExp(`(${tokens.source})`)).map((piece, i) => {
    if (i % 2 === 0 || /^[{}[\],]/.test(piece)) return piece
    return h('span', { class: piece.endsWith(':') ? 'json-name' : piece.startsWith('"') ? 'json-string' : 'json-literal' }, piece)
  })
}
