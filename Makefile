# Every target does its own set-up, in .venv. None needs root.
SHELL := bash
BIN := .venv/bin
PIPELINES := zomato,sparkify,news,bbq,consumer
# PyTorch is several GB and one optional scorer needs it, so only CI installs it by default.
EXTRAS := $(PIPELINES),azure,tableau,dev
ifdef CI
EXTRAS := $(EXTRAS),transformers
endif
SOURCES := barbeque bing_news etl_common schema_consumer sparkify zomato_etl
PYTHON_VERSION := $(file <.python-version)
PYTHON_MARKER := .venv/python-$(PYTHON_VERSION).done
UV := .tools/bin/uv
# PySpark is published only as source, and each build takes 1.4 GB of uv's cache. Build one wheel.
WHEELS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/batch-pipelines/wheels
PYSPARK := $(shell grep '^pyspark==' constraints.txt)
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --compile-bytecode \
  --find-links "$(WHEELS)" -c constraints.txt
RESULT := select p_filedate, m_cuisines, count(*) as restaurants, \
  count(distinct p_country_name) as countries from zomato_summary group by 1, 2 order by 1, 2

.PHONY: run setup test test-unit coverage lint test-cluster test-install test-airflow bench demo
.PHONY: bench-scaling pin java pyspark-wheel

## Load the first three sample files and show the result.
run: java .venv/zomato.done
	@cp -p zomato_raw_files/file[123].json zomato_etl/source/json/
	@trap '$(BIN)/zomato warehouse stop >/dev/null' EXIT; $(BIN)/zomato warehouse start >/dev/null && \
	  zomato_etl/script/zomato_wrapper.sh -m all && echo && $(BIN)/zomato sql "$(RESULT)" && \
	  echo && $(BIN)/zomato report

## Install every command and the test dependencies.
setup: .venv/all$(if $(CI),-ci).done

test: java lint
	$(BIN)/bats tests/bats
	$(BIN)/pytest -n 2 --dist loadfile --durations 10

## Run the tests that need no JVM, broker, browser or download.
test-unit: setup
	$(BIN)/pytest -q -n 2 tests/*/unit

## Run the tests of `make test` and report the line coverage, subprocesses included.
coverage: java setup
	$(BIN)/pytest -q -n 2 --dist loadfile --cov --cov-report term:skip-covered

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/shellcheck -x .ci/run zomato_etl/script/*.sh tests/bats/*
	$(BIN)/mypy
	$(BIN)/lint-imports

## Test on HDFS, YARN, Apache Hive, Kerberos and S3, started on loopback. Needs a JDK and Maven.
## Example: make test-cluster ONLY=kerberos
test-cluster: java setup
	$(BIN)/pytest -m cluster --durations 10 -k '$(ONLY)' tests/cluster

## Install from a wheel and from a git URL, and run each pipeline with only its own extra.
test-install: java setup pyspark-wheel
	cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && \
	  UV_CACHE_DIR=$$cache UV_FIND_LINKS="$(WHEELS)" \
	  $(BIN)/pytest -m install -n 2 --durations 5 -k '$(ONLY)' tests/test_install.py

## Run the Zomato DAG under Airflow, which is installed in an environment of its own.
test-airflow: java setup
	$(BIN)/pytest -m airflow tests/airflow

## Compare with the baselines. Example: make bench ONLY="zomato --repeats 1"
bench: java setup
	$(BIN)/python -m benchmarks $(ONLY)

## Time every command at the usual size and at ten times that. Example: make bench-scaling ONLY=news
bench-scaling: java setup
	$(BIN)/python -m benchmarks.scaling $(ONLY)

## Show all five pipelines. The other four write under demo/.
demo: setup run
	mkdir -p demo
	cd demo && for command in sparkify bing-news bbq schema-consumer; do \
	  printf '\n== %s demo\n' $$command && ../$(BIN)/$$command demo || exit; done

## Rewrite constraints.txt after a change to pyproject.toml. UPGRADE=1 takes new releases.
pin: $(PYTHON_MARKER)
	$(UV) pip compile --quiet --all-extras --universal --no-annotate --no-header \
	  --python $(BIN)/python -o constraints.txt $(if $(UPGRADE),--upgrade) pyproject.toml

java:
	@version=$$("$${JAVA_HOME:+$$JAVA_HOME/bin/}java" --version 2>/dev/null | grep -om1 '[0-9]\+' | head -1); \
	  (($${version:-0} >= 25)) || { echo "error: Java 25 or newer is required, found $${version:-none}." \
	  "Run 'apt install openjdk-25-jre-headless' (Debian 13, Ubuntu 24.04), or" \
	  "'micromamba create -p ~/jdk25 -c conda-forge openjdk=25' and set JAVA_HOME=~/jdk25/lib/jvm" >&2; exit 2; }

# Any python3 can install uv. It runs outside the checkout, where pyenv ignores .python-version.
$(UV):
	cd / && python3 -m venv "$(CURDIR)/.tools"
	.tools/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv

pyspark-wheel: | $(UV)
	@compgen -G "$(WHEELS)/$(subst ==,-,$(PYSPARK))-*.whl" >/dev/null || { \
	  echo "Building the wheel of $(PYSPARK)" && rm -rf "$(WHEELS)" "$(WHEELS).tmp" && \
	  .tools/bin/python -m pip wheel --quiet --disable-pip-version-check --no-deps --no-cache-dir \
	    --wheel-dir "$(WHEELS).tmp" '$(PYSPARK)' && mv "$(WHEELS).tmp" "$(WHEELS)"; }

# uv finds the interpreter that .python-version names, or downloads it.
$(PYTHON_MARKER): | $(UV)
	$(UV) venv --quiet --clear --no-project --python $(PYTHON_VERSION) .venv
	@touch $@

.venv/zomato.done: pyproject.toml constraints.txt $(PYTHON_MARKER) | pyspark-wheel
	$(INSTALL) -e '.[zomato]'
	$(BIN)/python -m compileall -q etl_common zomato_etl
	@touch $@

.venv/all.done .venv/all-ci.done: pyproject.toml constraints.txt $(PYTHON_MARKER) | pyspark-wheel
	$(INSTALL) -e '.[$(EXTRAS)]'
	$(BIN)/python -m compileall -q $(SOURCES)
	@touch $@ .venv/zomato.done
