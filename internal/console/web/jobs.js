/** @import { Job, View, Worker } from './types' */
/** @import { Child } from './dom.js' */
import { get, runSQL } from './api.js'
import { fill, h, refill } from './dom.js'
import { bytes, count, moment } from './format.js'
import { graph } from './graph.js'
import { live } from './live.js'
import { badge, card, figures, heading, link, notice, table } from './widgets.js'

/** @type {(worker: Worker) => Child} */
const state = ({ state }) => badge(state, state === 'running' ? 'good' : state === 'failing' ? 'bad' : state === 'paused' ? 'muted' : 'warn')

/** @type {(worker: Worker) => string} */
const watermark = (worker) => moment(worker.watermarkMs).replace(/\.\d+$/, '')

/** @type {(topics: string[]) => Child} */
const topicLinks = (topics) => h('span', { class: 'row' }, ...topics.map((topic) => link('topic', topic)))

/** @type {(view: View) => void} */
export function showJobs({ main, signal }) {
  fill(main, heading('Jobs', null), live(signal, () => get('jobs', {}, signal), drawJobs))
}

/** @type {(jobs: Job[]) => Child[]} */
const drawJobs = (jobs) => [card('', table(jobs, 'No jobs. CREATE JOB, on the SQL page, starts one.',
  ['Name', ({ job }) => link('job', job.name)],
  ['State', ({ total }) => state(total)],
  ['Reads', ({ job }) => topicLinks(job.reads)],
  ['Writes', ({ job }) => topicLinks([job.writes])],
  ['Watermark', ({ total }) => watermark(total)],
  ['Lag', ({ total }) => count(total.lag), 'number'],
  ['Late', ({ total }) => count(total.late), 'number'],
  ['Bad', ({ total }) => count(total.bad), 'number'],
))]

/** @type {(view: View) => void} */
export function showJob({ main, parameters, signal }) {
  const name = parameters.get('name') ?? ''
  // The name comes from the page's address, which anyone can write, and goes into a statement.
  if (!/^\w+$/.test(name)) return fill(main, heading(name, ['Jobs', 'jobs']), notice('No job can have this name.', 'bad'))
  const [statement, workers] = [h('div'), h('div')]
  const loadJob = async () => {
    /** @type {Job[]} */
    const [job] = await get('jobs', { name }, signal)
    if (!job) throw new Error(`there is no job ${name} that you may see`)
    return job
  }
  const loadPlan = async () => {
    let plan = ''
    await runSQL(`EXPLAIN JOB \`${name}\``, false, signal, (result) => (plan = result.plan))
    return plan
  }
  /** @type {(job: Job) => Child[]} */
  const draw = (job) => {
    if (!statement.hasChildNodes()) fill(statement, drawStatement(job))
    refill(workers, drawWorkers(job))
    return drawProgress(job)
  }
  fill(main, heading(name, ['Jobs', 'jobs']), live(signal, loadJob, draw),
    h('div', { class: 'columns' }, card('Graph', live(signal, loadPlan, (plan) => [graph(plan)], 0)), statement), workers)
}

/** @type {(job: Job) => Child[]} */
const drawProgress = ({ total, silent }) => [
  total.error && notice(`At ${moment(total.errorMs)}: ${total.error}`, total.state === 'failing' ? 'bad' : 'warn'),
  total.lastBad && notice(`The last bad row: ${total.lastBad}`, 'warn'),
  ...(silent ?? []).map((broker) => notice(`Broker ${broker} does not answer, so its worker is left out.`, 'warn')),
  figures(
    ['State', state(total)], ['Watermark', watermark(total)], ['Lag', count(total.lag)], ['Read', count(total.read)], ['Written', count(total.written)],
    ['Late', count(total.late), total.late > 0 && 'warn'], ['Bad', count(total.bad), total.bad > 0 && 'warn'],
  ),
]

/** @type {(job: Job) => Child} */
const drawStatement = ({ job, group }) => card('Statement', h('pre', {}, job.sql),
  h('footer', {}, 'Reads', topicLinks(job.reads), '· writes', topicLinks([job.writes]), `· ${job.mode} · group`, link('group', group)),
  h('footer', {}, `Created by ${job.origin.principal} at ${moment(job.origin.createdMs)}`))

/** @type {(job: Job) => Child} */
const drawWorkers = ({ workers }) => card('Workers', table(workers ?? [], 'No broker has a worker.',
  ['Broker', (worker) => worker.broker],
  ['State', state],
  ['Watermark', watermark],
  ['Partitions', (worker) => count(worker.partitions), 'number'],
  ['Lag', (worker) => count(worker.lag), 'number'],
  ['Late', (worker) => count(worker.late), 'number'],
  ['Memory', (worker) => bytes(worker.memoryBytes), 'number'],
  ['Restarts', (worker) => count(worker.restarts), 'number'],
))
