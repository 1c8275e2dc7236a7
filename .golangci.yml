version: "2"

run:
  build-tags: [bench, chaos, compat]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nilnesserr
    - nolintlint
    - unconvert
    - wastedassign
  settings:
    errorlint:
      # %v is how an error is quoted without becoming part of the API.
      errorf: false
    staticcheck:
      # The quick fixes (QF) are matters of taste.
      checks: [all, -QF*, -ST1003]
  exclusions:
    presets: [std-error-handling]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
