GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/binraft/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint

# The race detector makes these many times slower, and they only compute on memory that one call or one connection owns.
# A package that orders goroutines by sync/atomic must not be listed: the detector would miss that order.
UNWATCHED := $(addprefix crypto/internal/fips140/,bigmod rsa mlkem edwards25519/field nistec/fiat sha256 sha3 hmac pbkdf2) \
	compress/flate github.com/klauspost/compress/flate regexp/syntax
# The flags go through GOFLAGS, so that the test bed builds binraft from the same compiled packages. For a package, the last
# pattern that matches counts: only our own code keeps the pointer checks that come with -race. The detector would sleep for a second at each exit.
RACE_ENV = GORACE=atexit_sleep_ms=0 GOFLAGS="$$(go env GOFLAGS) -gcflags=all=-d=checkptr=0 -gcflags=binraft/...= $(UNWATCHED:%=-gcflags=%=-race=false)"

.PHONY: build demo quick test race servers compat chaos lint bench dist install-check upgrade-fixture clean

# -buildvcs stamps the commit, also where GOFLAGS turns that off.
build:
	CGO_ENABLED=0 go build -buildvcs=auto -trimpath -o bin/binraft ./cmd/binraft

# KEEP=1 leaves the demo running until Ctrl-C.
demo: build
	@KEEP=$(KEEP) scripts/demo.sh

# The tests that need no server, without the race detector. Every end-to-end
# test needs one, so their packages are not even linked. RUN=REGEXP picks tests by name.
quick:
	go test -short -vet=off -count=1 -run '$(RUN)' $$(go list ./... | grep -v /internal/test/e2e)

# make test runs the race detector on the packages where goroutines share most: the log, and what serves it.
RACED := ./raftnode ./storage ./syncer ./binlogserver ./internal/channel/router ./internal/channel/liveness ./internal/channel/state \
	./internal/channel/history ./internal/httpport ./internal/pool
# Packages start in the order given, so the longest come first.
LONGEST := $(addprefix ./internal/test/,e2e e2e/unattended e2e/migration e2e/autofailover e2e/fleet chaos e2e/jobs)
# End-to-end tests mostly wait, so more of them run at once than there are cores. make lint runs go vet.
GO_TEST = go test -vet=off -count=1 -parallel 4 -timeout 30m -run '$(RUN)'

# RUN=REGEXP picks tests by name.
test: servers
	$(GO_TEST) -p 3 $$(go list $(LONGEST) ./... | grep -vxF "$$(go list $(RACED))")
	@$(RACE_ENV) $(GO_TEST) -race -p 3 $(RACED)

# make test with its long scenarios, and with the race detector everywhere.
race: servers
	TESTBED_LONG=1 $(RACE_ENV) $(GO_TEST) -timeout 0 -race -p 3 $(LONGEST) ./...

servers:
	@scripts/mysql.sh 8.4.2 >/dev/null
	@scripts/mysql.sh 5.7.20 >/dev/null
	@scripts/seaweedfs.sh >/dev/null
	@scripts/postgres.sh >/dev/null
	@scripts/redis.sh >/dev/null
	@scripts/chromium.sh >/dev/null

# Every MySQL version, every client, Percona Toolkit and gh-ost, Kafka with its consumers, and other readers of our files.
# It needs Node.js 18 or later with npm, a JDK with Maven, and Python.
# RUN=REGEXP picks tests by name, such as TestSources/5.7 or TestZongji.
compat:
	@command -v npm >/dev/null || { echo "make compat needs Node.js and npm: install them"; exit 1; }
	@for version in 5.7.20 8.0.33 8.4.2 9.6.0; do scripts/mysql.sh $$version >/dev/null || exit 1; done
	@scripts/percona-toolkit.sh >/dev/null
	@scripts/gh-ost.sh >/dev/null
	@scripts/postgres.sh >/dev/null
	@scripts/python.sh >/dev/null
	@scripts/java11.sh >/dev/null
	@for tool in kafka debezium canal canal-client maxwell binlog-connector flink; do scripts/java.sh $$tool >/dev/null || exit 1; done
	go test -tags compat -count=1 -p 1 -parallel 3 -timeout 40m -v -run '$(RUN)' ./internal/test/compat/...
	TESTBED_REAL_KAFKA=1 go test -tags compat -count=1 -p 1 -timeout 30m -v -run '$(RUN)' ./applier/connector/kafka ./internal/test/e2e/kafka
	TESTBED_REAL_KAFKA=1 go test -count=1 -p 1 -v -run '$(or $(RUN),(Conformance|SubscriptionTargets)/kafka)' ./applier/endpoint/conformance ./internal/test/e2e
	go test -tags compat -count=1 -parallel 3 -v -run '$(or $(RUN),OtherVersions)' ./internal/channel/instance

# SEEDS=N runs the first N fault schedules, without and with automatic failover and with several channels, then the planted bugs,
# a 4 GiB transaction, WORKLOADS random workloads of jobs, the end-to-end tests with their long scenarios, and their further variants, which are named TestRepeat.
# RUN=REGEXP picks among Seeds, Failover, Fleet, Planted, Huge, Workloads, Long, Repeat. SEED=N replays one schedule of Seeds, or of RUN.
SEEDS ?= 100
WORKLOADS ?= 500
chaos: servers
	cd internal/test/chaos && CHAOS_SEED=$(SEED) CHAOS_SEEDS=$(SEEDS) \
		go test -tags chaos -count=1 -parallel 4 -timeout 0 -v -run '$(or $(RUN),$(if $(SEED),TestSeeds))'
ifeq ($(SEED)$(findstring Planted,$(or $(RUN),Planted)),Planted)
	go test -tags chaos -count=1 -v -run Planted ./applier/engine ./internal/channel/supervisor/decide
endif
ifeq ($(SEED)$(findstring Workloads,$(or $(RUN),Workloads)),Workloads)
	WORKLOAD_SEEDS=$(WORKLOADS) go test -tags chaos -count=1 -parallel 4 -timeout 0 -v -run TestWorkloads ./internal/test/e2e/unattended
endif
ifeq ($(SEED)$(findstring Long,$(or $(RUN),Long)),Long)
	TESTBED_LONG=1 go test -count=1 -p 2 -parallel 4 -timeout 0 ./internal/test/e2e/... ./applier/connector/mysql/read
endif
ifeq ($(SEED)$(findstring Repeat,$(or $(RUN),Repeat)),Repeat)
	TESTBED_LONG=1 $(RACE_ENV) go test -tags chaos -race -count=1 -p 2 -parallel 3 -timeout 30m -v -run '$(or $(RUN),^TestRepeat)' ./internal/test/e2e/... ./internal/channel/instance ./applier/...
endif

lint: $(GOLANGCI)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	go vet -tags bench,chaos,compat ./...
	$(GOLANGCI) run

$(GOLANGCI):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

# RUN=REGEXP picks measures by name: Ingest, Serve, Memory, History, Readers, Restart, SemiSync, Stall, Failover,
# WritePort, Lag, Apply, Copy, JobMemory, Subscriptions, Lines, Kafka, Canal, Postgres, Distant, JobMove, Resync,
# FleetIdle, FleetIngest, FleetIsolation. BENCH_PROFILE=/FOLDER keeps CPU profiles of a member in FleetIdle.
# SCALE=0.01 shrinks the data, to try the code.
bench:
	@scripts/sysbench.sh
	@scripts/mysql.sh 8.4.2 >/dev/null
	@scripts/postgres.sh >/dev/null
	@for tool in kafka debezium canal canal-client; do scripts/java.sh $$tool >/dev/null || exit 1; done
	cd internal/test/bench && BENCH_SCALE=$(SCALE) go test -tags bench -count=1 -timeout 60m -v -run 'TestTargets/(${subst /,)/(,${RUN}})'

# Archives and .deb packages in dist/. PLATFORMS="linux/amd64 darwin/arm64" picks
# among the four, and VERSION=1.2.3 names the release.
dist:
	@scripts/dist.sh

# Installs the latest commit outside the checkout, and runs the demo with it.
install-check:
	@scripts/packaging/check.sh

# NAME=v2 saves this version's data as a fixture that every later version must open.
upgrade-fixture:
	@test -n '$(NAME)' || { echo "name the fixture: make upgrade-fixture NAME=v2"; exit 1; }
	go test -count=1 ./internal/test/e2e/upgrade -save '$(NAME)'

clean:
	rm -rf bin dist
