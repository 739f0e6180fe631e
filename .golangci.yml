version: "2"

run:
  build-tags:
    - apps
    - browser
    - clients
    - faults
    - image
    - recipes

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - nilnesserr
    - nolintlint
    - reassign
    - wastedassign
  settings:
    errorlint:
      errorf: false # %v is how a cause is kept out of an error's chain on purpose
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
