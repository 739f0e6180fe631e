'use strict'

// node run.js CHROMIUM URL SCENE [ARGUMENT]
const assert = require('node:assert/strict')
const path = require('node:path')
const { chromium } = require('playwright-core')
const scenes = require('./scenes')

const [executablePath, url, scene, argument] = process.argv.slice(2)

async function main() {
  // Every name but one fails to resolve. That one is a site's that points at the broker.
  const args = ['--disable-quic', '--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1']
  const browser = await chromium.launch({ executablePath, args })
  try {
    const httpCredentials = scene === 'login' ? { username: 'ana', password: 'secret' } : undefined
    const page = await browser.newPage({ viewport: { width: 1360, height: 900 }, httpCredentials })
    page.setDefaultTimeout(90_000)
    const problems = []
    page.on('pageerror', (error) => problems.push(error.message))
    page.on('dialog', (dialog) => (problems.push(`a script opened a dialog: ${dialog.message()}`), dialog.dismiss()))
    if (scene !== 'otherSite') {
      page.on('request', (request) => request.url().startsWith(url) || problems.push(`the page asked for ${request.url()}`))
      page.on('console', (message) => /Content.Security.Policy|Trusted/.test(message.text()) && problems.push(message.text()))
    }
    const folder = process.env.SILLAGE_TEST_SCREENSHOTS
    await scenes[scene]({
      page, url, argument,
      open: (address) => page.goto(`${url}/#/${address}`),
      sees: (text, within = 'main') => page.locator(within).filter({ hasText: text }).first().waitFor(),
      press: (name) => page.getByRole('button', { name, exact: true }).click(),
      follow: (name) => page.getByRole('link', { name, exact: true }).first().click(),
      picture: async (name) => folder && page.screenshot({ path: path.join(folder, `${name}.png`) }),
    }).catch(async (error) => {
      console.log(problems, await page.locator('body').innerText())
      throw error
    })
    assert.deepEqual(problems, [])
  } finally {
    await browser.close()
  }
}

main().catch((error) => {
  console.error(error)
  process.exitCode = 1
})
