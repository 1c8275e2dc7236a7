version: "2"

run:
  build-tags: [bench, chaos, compat]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nilnesserr
    - nolintlint
    - unconvert
    - wastedassign
  settings:
    # The import directions. A rule is lax, so it allows other modules, denies all of
    # this one, and then allows packages by name: a new one has to be let in.
    depguard:
      rules:
        log:
          list-mode: lax
          files: ["**/storage/**", "**/raftnode/**"]
          allow: [binraft/storage, binraft/raftnode, binraft/internal/clock$, binraft/internal/testbed$]
          deny:
            - {pkg: binraft/, desc: storage and raftnode know nothing of MySQL}
            - {pkg: github.com/go-mysql-org/, desc: storage and raftnode know nothing of MySQL}
            - {pkg: github.com/pingcap/, desc: storage and raftnode know nothing of MySQL}
        applier:
          list-mode: lax
          files: ["**/applier/**"]
          allow:
            - binraft/applier
            - binraft/internal/admin$
            - binraft/internal/binlog$
            - binraft/internal/clock$
            - binraft/internal/fields$
            - binraft/internal/grants$
            - binraft/internal/gtid$
            - binraft/internal/source$
            - binraft/internal/testbed$
          deny:
            - {pkg: binraft/, desc: applier is a client of the cluster and imports no server package}
        api:
          list-mode: lax
          files: ["**/api/**"]
          allow: [binraft/api, binraft/internal/admin$, binraft/internal/gtid$, binraft/internal/trust$]
          deny:
            - {pkg: binraft/, desc: api declares the interfaces that it needs and imports no node wiring}
        # What clients import must not bring a server package along.
        shared:
          list-mode: lax
          files: ["**/internal/{admin,binlog,clock,fields,grants,gtid,source,trust}/**"]
          allow:
            - binraft/internal/admin$
            - binraft/internal/binlog$
            - binraft/internal/clock$
            - binraft/internal/fields$
            - binraft/internal/grants$
            - binraft/internal/gtid$
            - binraft/internal/source$
            - binraft/internal/testbed$
            - binraft/internal/trust$
          deny:
            - {pkg: binraft/, desc: clients share this package so it imports no server package}
        testbed:
          list-mode: lax
          files: ["!$test"]
          deny:
            - {pkg: binraft/internal/testbed, desc: only tests use the test bed}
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
