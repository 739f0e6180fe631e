'use strict'

const assert = require('node:assert/strict')
const http = require('node:http')

exports.tour = async ({ page, open, sees, press, follow, picture }) => {
  await open('')
  await sees('1 of 1')
  await sees('every replica is in sync')
  await picture('cluster')

  await follow('Topics')
  await follow('orders')
  await page.getByRole('img', { name: /at most \d\d/ }).waitFor()
  await sees('"city":', 'summary')
  await picture('console')
  await page.getByLabel('Search', { exact: true }).fill('OSAKA')
  await press('Search')
  await sees('records read', 'footer')
  await page.getByRole('button', { name: 'More' }).waitFor()
  const matches = await page.locator('summary').allInnerTexts()
  assert.ok(matches.length >= 50 && matches.every((line) => line.includes('Osaka')), matches.join('\n'))
  await page.locator('summary').first().click()
  await sees('AVRO schema 1')
  await follow('Configs')
  await sees(/retention\.ms\s*21600000\s*topic/, 'tr')
  await follow('Partitions')
  await sees('End offset')

  await follow('Groups')
  await follow('billing')
  await sees('orders: 0–2')
  await picture('group')
  await follow('Schemas')
  await follow('orders-value')
  await sees('"name": "Order"')

  await follow('SQL')
  const editor = page.getByLabel('SQL', { exact: true })
  await editor.fill('SELECT town FROM orders')
  await press('Run')
  await sees('Line 1, column 8', '[role=alert]')
  assert.equal(await editor.evaluate((area) => area.selectionStart), 7)
  await editor.fill('SELECT city, COUNT(*) AS orders FROM orders GROUP BY city ORDER BY city')
  await editor.press('Control+Enter')
  await sees('6 rows')
  await sees('Done in')
  await picture('sql')
  await editor.fill('SELECT COUNT(*) FROM orders')
  await page.getByLabel('Follow').check()
  await press('Run')
  await sees('1 row')
  const counted = await page.locator('td').innerText()
  await page.locator('td').filter({ hasNotText: counted }).waitFor()
  await press('Stop')
  await sees('Stopped.')

  await follow('Jobs')
  await follow('sales_by_city')
  await sees('windows of 10s', '.node')
  await sees(/Watermark\s*\d{4}-/, '.figures div')
  await sees(/Late\s*[1-9]/, '.figures div')
  await picture('job')
}

exports.forms = async ({ page, url, open, sees, press }) => {
  await open('topics')
  await press('New topic')
  await page.getByLabel('Name').fill('made by hand')
  await page.getByLabel('Partitions').fill('2')
  await press('Create')
  await sees('INVALID_TOPIC_EXCEPTION', 'dialog')
  await page.getByLabel('Name').fill('made-by-hand')
  await press('Create')
  await sees('0 records')

  await press('Produce a record')
  const dialog = page.getByRole('dialog')
  await dialog.getByLabel('Partition').fill('1')
  await dialog.getByLabel('Value', { exact: true }).fill('{"big":12345678901234567890,"2":[],"1":{"a":"}"}}')
  await press('Produce')
  await sees('Stored in partition 1 at offset 0', 'dialog')
  await press('Close')
  await page.locator('summary').click()
  assert.equal(await page.locator('details pre').innerText(), '{\n  "big": 12345678901234567890,\n  "2": [],\n  "1": {\n    "a": "}"\n  }\n}')

  await press('Live')
  await sees('Live. 1 record')
  await page.request.post(`${url}/console/api/records`, { headers: { 'X-Sillage-Console': '1' }, data: { topic: 'made-by-hand', partition: 1, value: 'later' } })
  await sees('Live. 2 records')
  await page.getByLabel('From', { exact: true }).selectOption('offset')
  await page.getByLabel('Offset', { exact: true }).fill('1')
  await press('Search')
  await sees('1 record, and no more')
  await sees('later', 'summary')
  await page.getByLabel('From', { exact: true }).selectOption('time')
  await sees('2 records, and no more')

  await page.request.post(`${url}/console/api/records`, { headers: { 'X-Sillage-Console': '1' }, data: { topic: 'made-by-hand', value: `[${'1,'.repeat(30_000)}1234]` } })
  await page.getByLabel('Search', { exact: true }).fill('1234]')
  await press('Search')
  await sees('1 record among')
  await page.locator('summary').click()
  await sees('1234', 'details pre')
}

exports.markup = async ({ page, argument: markup, open, sees, press, follow }) => {
  const seesAsText = async (within, text = markup) => {
    await sees(text, within)
    assert.equal(await page.locator('main img, main b').count(), 0)
  }
  await open('topic?name=markup')
  await page.locator('summary').click()
  await seesAsText('h3')
  await seesAsText('pre')
  await follow('Groups')
  await follow(markup)
  await seesAsText('h1')
  await seesAsText('td')
  await follow('Schemas')
  await follow(markup)
  await seesAsText('ins', '<img src=x')
  await follow('SQL')
  await page.getByLabel('SQL', { exact: true }).fill(`CREATE TEMPORARY TABLE markup (text STRING); SELECT text AS \`${markup}\` FROM markup`)
  await press('Run')
  await seesAsText('th')
  await seesAsText('td')
  await open(`topic?name=${encodeURIComponent(markup)}`)
  await seesAsText('[role=alert]', '<img src=x')
  await open(`job?name=${encodeURIComponent('a`; DROP JOB `b')}`)
  await sees('No job can have this name')
}

exports.otherSite = async ({ page, url, open }) => {
  await open('')
  await assert.rejects(page.locator('main').evaluate((main) => (main.innerHTML = '<b>')), /TrustedHTML/)
  const site = http.createServer((_, response) => response.setHeader('Content-Type', 'text/html').end(`<iframe src="${url}/"></iframe>`))
  await new Promise((resolve) => site.listen(0, '127.0.0.1', resolve))
  try {
    await page.goto(`http://127.0.0.1:${site.address().port}/`)
    assert.match(page.frames()[1].url(), /^chrome-error:/)
    const outcomes = await page.evaluate((api) => {
      const [body, headers] = ['{"name":"from-another-site"}', { 'X-Sillage-Console': '1' }]
      const attempts = [{ headers }, { method: 'POST', body, headers }, { method: 'POST', body, mode: 'no-cors' }]
      return Promise.all(attempts.map((attempt) => fetch(api, attempt).then((response) => response.ok, () => false)))
    }, `${url}/console/api/topics`)
    assert.deepEqual(outcomes, [false, false, false])
  } finally {
    site.close()
  }
  for (const path of ['/', '/subjects']) {
    assert.equal((await page.goto(url.replace('127.0.0.1', 'rebound.test') + path)).status(), 403)
  }
}

exports.login = async ({ page, open, sees, follow }) => {
  await open('topics')
  await sees('User:ana', 'aside')
  await sees('1–1 of 1')
  assert.deepEqual(await page.locator('td a').allInnerTexts(), ['open'])
  await follow('open')
  await sees('TOPIC_AUTHORIZATION_FAILED', '[role=alert]')
}

// The times are printed for whoever reads the test's log. What is checked is that the page's size does not grow.
exports.crowd = async ({ page, open, sees, press, follow }) => {
  const timed = async (what, act, text) => {
    const began = performance.now()
    await act()
    await sees(text)
    console.log(`${what}: ${Math.round(performance.now() - began)} ms`)
    assert.ok((await page.locator('*').count()) < 1000)
  }
  await timed('first load', () => open('topics'), '1–50 of 10,000')
  await timed('next page', () => press('Next'), '51–100 of 10,000')
  await timed('filter', () => page.getByLabel('Filter topics').fill('9999'), '1–1 of 1')
  await timed('topic', () => follow('topic-9999'), '0 records')
  await timed('cluster', () => follow('Cluster'), '10,000')
}
