# Every cargo command names the whole workspace. Naming one package would select other features
# of the dependencies, and build them all again.
CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
INSTALL := scripts/services.sh install
ifdef NODES
export FRESHET_TEST_NODES := $(NODES)
endif

.PHONY: help build demo test cluster-test fuzz soak bench lint docs

help:
	@echo 'make demo    run a pipeline from Kafka through a view into Redis'
	@echo 'make build   build $(TARGET)/release/freshet'
	@echo 'make test    run every test, against real Kafka, Redis and PostgreSQL'
	@echo 'make fuzz    compare 20,000 random queries, and every function, with PostgreSQL'
	@echo 'make soak    check load and DDL against a model, through 500 crashes and outages'
	@echo 'make bench   measure the pipeline beside Flink SQL'
	@echo 'make lint    run the formatters and linters'
	@echo 'make docs    list the functions in docs/functions.md anew'
	@echo 'Each installs what it lacks. ARGS=... is passed on to the demo, the tests or the benchmark.'
	@echo 'With NODES=3, fuzz and soak run on three processes; make cluster-test does so for the SQL tests.'

build:
	@$(INSTALL) build
	$(CARGO) build --release --workspace --bins

demo:
	@$(INSTALL) build redis || scripts/services.sh locate build >/dev/null
	$(CARGO) build --release --workspace --bins
	@redis=$$(scripts/services.sh locate redis) && PATH="$$PATH:$${redis%/*}"; \
	exec "$(TARGET)/release/freshet" demo $(ARGS)

test:
	@CARGO="$(CARGO)" scripts/test.sh $(ARGS)

# Tests that ask nothing of a single process. Elasticsearch differs as docs/cluster.md says.
CLUSTER_TESTS := scripts:: tables:: aggregates:: statements:: ddl:: copy:: security:: \
	--skip elasticsearch::
cluster-test: export FRESHET_TEST_NODES ?= 3
cluster-test:
	@CARGO="$(CARGO)" scripts/test.sh --test e2e -- $(or $(ARGS),$(CLUSTER_TESTS))

fuzz: export FUZZ_QUERIES ?= 20000
fuzz: export FUZZ_CALLS ?= 200
fuzz: export TRANSFERS ?= 10000000
fuzz: build
	@FRESHET_BIN="$$(cd "$(TARGET)" && pwd)/release/freshet" CARGO="$(CARGO)" \
	scripts/test.sh --test e2e -- --nocapture --test-threads 1 --skip three_nodes fuzz:: transfers::

soak: export SOAK_FAULTS ?= 500
soak: build
	@FRESHET_BIN="$$(cd "$(TARGET)" && pwd)/release/freshet" CARGO="$(CARGO)" \
	SOAK_SEED="$${SOAK_SEED:-$$(date +%s)}" CI=true scripts/test.sh --test e2e -- --nocapture --skip three_nodes soak::

docs:
	@WRITE_DOCS=1 CARGO="$(CARGO)" scripts/test.sh --test e2e function_list

bench:
	@$(INSTALL) build redis postgresql kafka opensearch flink
	$(CARGO) build --release --workspace --bins
	@# On a real disk: /tmp may be memory, where a sync costs nothing.
	@mkdir -p "$(TARGET)/tmp"
	TMPDIR="$$(cd "$(TARGET)/tmp" && pwd)" $(CARGO) bench --workspace --bench pipeline -- $(ARGS)

lint:
	@CARGO="$(CARGO)" scripts/lint.sh
