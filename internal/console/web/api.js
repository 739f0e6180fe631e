/** @import { QueryLine, Result } from './types' */

/** @type {(path: string, signal: AbortSignal | null, body?: unknown) => Promise<Response>} */
async function send(path, signal, body) {
  // A page that was opened with a password in its address may not fetch a relative one.
  const url = new URL(path, location.origin + location.pathname)
  const headers = { 'X-Sillage-Console': '1', 'Content-Type': 'application/json' }
  const response = await fetch(url, { signal, headers, ...(body === undefined ? {} : { method: 'POST', body: JSON.stringify(body) }) }).catch((error) => {
    throw signal?.aborted ? error : new Error('the broker does not answer')
  })
  if (response.ok) return response
  const text = await response.text()
  const refusal = response.headers.get('Content-Type')?.includes('json') ? JSON.parse(text) : {}
  throw new Error(refusal.error ?? refusal.message ?? text.trim())
}

/** @type {<T>(route: string, parameters: Record<string, string>, signal: AbortSignal | null) => Promise<T>} */
export const get = async (route, parameters, signal) => (await send(`console/api/${route}?${new URLSearchParams(parameters)}`, signal)).json()

/** @type {<T>(route: string, body: unknown, signal: AbortSignal | null) => Promise<T>} */
export const post = async (route, body, signal) => (await send(`console/api/${route}`, signal, body)).json()

/** @type {<T>(path: string, signal: AbortSignal) => Promise<T>} */
export const askRegistry = async (path, signal) => (await send(path, signal)).json()

/**
 * Runs a script, and passes on a statement's result each time that it changes.
 * @type {(sql: string, follow: boolean, signal: AbortSignal, take: (result: Result) => void) => Promise<void>}
 */
export async function runSQL(sql, follow, signal, take) {
  const response = await send('console/api/sql', signal, { sql, follow })
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader()
  let rest = ''
  const read = () => reader?.read().catch(() => signal.throwIfAborted())
  for (let chunk = await read(); chunk && !chunk.done; chunk = await read()) {
    const lines = (rest + chunk.value).split('\n')
    rest = lines.pop() ?? ''
    for (const text of lines) {
      const line = /** @type {QueryLine} */ (JSON.parse(text))
      if (line.result) take(line.result)
      if (line.error) throw new Error(line.error)
      if (line.ended) return
    }
  }
  throw new Error('the connection to the broker ended before the script did')
}
