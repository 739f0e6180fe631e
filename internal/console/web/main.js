/** @import { View } from './types' */
import { get } from './api.js'
import { showCluster } from './cluster.js'
import { fill } from './dom.js'
import { showGroup, showGroups } from './groups.js'
import { showJob, showJobs } from './jobs.js'
import { turns } from './live.js'
import { showSchemas, showSubject } from './schemas.js'
import { showSQL } from './sql.js'
import { showTopic } from './topic.js'
import { showTopics } from './topics.js'

/** @type {Map<string, [section: string, show: (view: View) => void]>} */
const pages = new Map([
  ['topics', ['topics', showTopics]],
  ['topic', ['topics', showTopic]],
  ['groups', ['groups', showGroups]],
  ['group', ['groups', showGroup]],
  ['schemas', ['schemas', showSchemas]],
  ['subject', ['schemas', showSubject]],
  ['sql', ['sql', showSQL]],
  ['jobs', ['jobs', showJobs]],
  ['job', ['jobs', showJob]],
])

const main = /** @type {HTMLElement} */ (document.querySelector('main'))
const nextTurn = turns(new AbortController().signal)

function route() {
  const [page, query] = location.hash.slice(2).split('?')
  const [section, show] = pages.get(page) ?? ['cluster', showCluster]
  for (const entry of document.querySelectorAll('nav a')) {
    entry.ariaCurrent = entry.getAttribute('href') === `#/${section}` ? 'page' : null
  }
  show({ main, parameters: new URLSearchParams(query), signal: nextTurn() })
}

addEventListener('hashchange', route)
route()

/** @type {{ principal: string, broker: number }} */
const visitor = await get('visitor', {}, null)
fill(/** @type {HTMLElement} */ (document.getElementById('visitor')), `${visitor.principal}\nBroker ${visitor.broker} · times in UTC`)
