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
    # The import directions. A rule is lax, so it allows other modules. Most deny all of
    # this one, and then allow packages by name: a new one has to be let in.
    depguard:
      rules:
        log:
          list-mode: lax
          files: ["**/storage/**", "**/raftnode/**"]
          allow: [binraft/storage, binraft/raftnode, binraft/internal/clock$, binraft/internal/durable$, binraft/internal/test/testbed$]
          deny:
            - {pkg: binraft/, desc: storage and raftnode know nothing of MySQL}
            - {pkg: github.com/go-mysql-org/, desc: storage and raftnode know nothing of MySQL}
            - {pkg: github.com/pingcap/, desc: storage and raftnode know nothing of MySQL}
        applier:
          list-mode: lax
          files: ["**/applier/**"]
          allow:
            - binraft/applier
            - binraft/api/client$
            - binraft/api/types$
            - binraft/internal/clock$
            - binraft/internal/durable$
            - binraft/internal/mysql/
            - binraft/internal/pool$
            - binraft/internal/suggest$
            - binraft/internal/test/testbed$
            - binraft/internal/text$
            - binraft/internal/units$
          deny:
            - {pkg: binraft/, desc: applier is a client of the cluster and imports no server package}
        model:
          list-mode: lax
          files: ["**/applier/model/**"]
          allow: [binraft/applier/model]
          deny:
            - {pkg: binraft/applier, desc: the model is what the rest of applier stands on}
        engine:
          list-mode: lax
          files: ["**/applier/*.go", "**/applier/{endpoint,engine,jobfile,rules}/**", "!$test"]
          allow: [binraft/applier/connector/mysql/catalog$]
          deny:
            - {pkg: binraft/applier/connector/, desc: ask the connector's capabilities and open it through the table}
        connectors:
          list-mode: lax
          files: ["**/applier/connector/**", "!$test"]
          deny:
            - {pkg: binraft/applier$, desc: a connector does not run jobs}
            - {pkg: binraft/applier/jobfile, desc: a connector gets its own settings and not the job file}
            - {pkg: binraft/applier/rules, desc: the engine applies the rules}
        api:
          list-mode: lax
          files: ["**/api/**"]
          allow:
            - binraft/api
            - binraft/internal/address$
            - binraft/internal/clock$
            - binraft/internal/mysql/gtid$
            - binraft/internal/mysql/sslmode$
            - binraft/internal/suggest$
            - binraft/internal/text$
            - binraft/internal/trust$
            - binraft/internal/units$
          deny:
            - {pkg: binraft/, desc: api declares the interfaces that it needs and imports no wiring}
        ground:
          list-mode: lax
          files: ["**/internal/{address,clock,durable,httpport,mysql,pool,suggest,text,trust,units}/**"]
          allow: [binraft/internal/clock$, binraft/internal/mysql/, binraft/internal/test/testbed$]
          deny:
            - {pkg: binraft/, desc: members and their clients both stand on this package}
        wiring:
          list-mode: lax
          files: ["**/internal/{access,audit,canal,channel,jobs,offline}/**", "**/syncer/**", "**/binlogserver/**"]
          deny:
            - {pkg: binraft/internal/node, desc: the node wires these packages and they do not know it}
            - {pkg: binraft/api$, desc: the node wires the routes; use api/types or api/client}
        testbed:
          list-mode: lax
          files: ["!$test", "!**/internal/test/**"]
          deny:
            - {pkg: binraft/internal/test/, desc: only tests use the test bed}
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
