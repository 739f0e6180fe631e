'use strict'

const js = require('@eslint/js')
const globals = require('globals')

const page = 'internal/console/web/*.js'

module.exports = [
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'prefer-const': 'error' } },
  { ignores: [page], languageOptions: { sourceType: 'commonjs', globals: globals.node } },
  { files: [page], languageOptions: { sourceType: 'module', globals: globals.browser } },
]
