# Each command makes its own virtual environment. Only Python 3.11 or later is assumed.
PYTHON ?= python3
PORT ?= 19092
# The integration tests mostly wait, so several files run at once, each process with a broker of its own.
BROKERS ?= 3
# These keep two cores busy, so they run alone.
THREE_BROKERS = tests/integration/worker/test_three_brokers.py
PIP = -m pip --quiet --disable-pip-version-check
PYTEST = .venv/bin/python -m pytest --dist loadfile
WARM_UP = .venv/bin/python -c "from streamwood_worker.kernels import load_kernels; load_kernels(joins=True)"

.PHONY: demo test test-kafka meanwhile test-install test-floors kernels kernels-checked kernels-floors lint broker chaos bench

demo: .venv-demo/ready  ## make demo [FILE=data.csv TARGET=column] [ARGS="--seconds 60"]
	@.venv-demo/bin/streamwood demo $(if $(FILE),"$(FILE)",$(if $(findstring --task,$(ARGS)),,--events)) \
		$(if $(TARGET),--target "$(TARGET)") $(ARGS)

test: kernels kernels-checked  ## unit tests with bounds checks in the kernels, the long ones without, then real Kafka
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -n 2 tests -m "not long and not installs" --ignore tests/integration
	$(PYTEST) -n 2 tests -m long --ignore tests/integration
	$(MAKE) --no-print-directory --jobs 2 --output-sync test-kafka meanwhile
	$(PYTEST) $(THREE_BROKERS)

test-kafka:
	$(PYTEST) -n $(BROKERS) tests/integration --ignore $(THREE_BROKERS)

# Targets that run in the processor time which the integration tests leave over: make test MEANWHILE=test-floors
meanwhile:
	@$(if $(MEANWHILE),nice -n 15 $(MAKE) --no-print-directory --jobs 1 $(MEANWHILE),true)

test-install: .venv/ready  ## the README's commands in a new environment, and the demo from a wheel and from a git URL
	$(PYTEST) tests/test_install.py

# River needs a later numpy than we do, so its tests are left out. So are those of ops/, which users do not install.
test-floors: kernels-floors  ## the unit tests but the long ones, with every dependency at the least version that we allow
	$(subst .venv,.venv-floors,$(PYTEST)) -n 2 tests -m "not pinned_peer and not many_cases and not long and not installs" \
		--ignore tests/integration --ignore tests/ops --ignore tests/model/test_river.py

# Compiled beforehand, or each process of the tests would compile them for itself.
kernels: .venv/ready
	@$(WARM_UP)
kernels-checked: .venv/ready
	@NUMBA_BOUNDSCHECK=1 $(WARM_UP)
kernels-floors: .venv-floors/ready
	@$(subst .venv,.venv-floors,$(WARM_UP))

lint: .venv/ready
	.venv/bin/python -m ruff check .
	.venv/bin/python -m ruff format --check .
	.venv/bin/python -m mypy
	.venv/bin/lint-imports --no-cache --no-logo

broker: .venv/ready  ## real Apache Kafka in the foreground, on 127.0.0.1 and fresh storage
	@.venv/bin/python -m ops.broker --port $(PORT)

chaos: .venv/ready  ## 500 faults on three brokers: make chaos [ARGS="--faults 30 --kafka 3.9.1"]
	.venv/bin/python -m ops.chaos $(ARGS)

bench: .venv-bench/ready  ## make bench [ONLY="speed accuracy"]
	.venv-bench/bin/python -m ops.benchmarks $(ONLY)

.venv-demo/ready: GROUP =
.venv/ready: GROUP = --group dev
.venv-bench/ready: GROUP = --group peers
.venv-floors/ready: GROUP = --group test
.venv-floors/ready: CONSTRAINTS = .venv-floors/constraints.txt
.venv-floors/ready: .venv-floors/constraints.txt
CONSTRAINTS = constraints.txt
%/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Streamwood needs Python 3.11 or later. Name one with: make PYTHON=python3.11")'
	@echo "Installing into $*" >&2
	@$(PYTHON) -m venv $*
	@$*/bin/python $(PIP) install "pip>=25.1"
	@$*/bin/python $(PIP) install --constraint $(CONSTRAINTS) --editable . $(GROUP)
	@touch $@

.venv-floors/constraints.txt: pyproject.toml constraints.txt ops/floors.py
	@mkdir -p $(@D)
	@$(PYTHON) -m ops.floors >$@
