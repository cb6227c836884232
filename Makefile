PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --prefer-binary
# Development and the image use these pins. `make install` does not, because they lack wheels for some platforms.
PINNED := --constraint constraints.txt
# `implicit` is built from source, and is compared on the CPU alone.
export IMPLICIT_DISABLE_CUDA := 1
COMPOSE := docker compose $(if $(SCALE),--file docker-compose.yml --file docker-compose.scale.yml)
LOWEST := tests/releases/test_stored_state.py tests/files tests/service/test_ratings.py tests/service/test_lists.py \
  tests/service/test_commands.py tests/operations/test_observing.py tests/operations/test_connections.py

.PHONY: install demo test drills lowest lint bench constraints up down secrets

install: .venv/.service

demo: install
	$(BIN)/penchant serve --demo $(if $(PORT),--port $(PORT))

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto -m 'not drill'

drills: .venv/.dev
	$(BIN)/pytest --numprocesses auto -m drill

# The service's main paths, with the lowest version of each dependency that pyproject.toml allows.
lowest: .venv/.dev
	@set -e; fresh=$$(mktemp -d); trap 'rm -rf $$fresh' EXIT; \
	$(BIN)/uv venv --quiet --python $(BIN)/python $$fresh; \
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --extra s3 --extra dask pyproject.toml -o $$fresh/lowest.txt; \
	$(BIN)/uv pip install --quiet --python $$fresh --constraint $$fresh/lowest.txt --editable '.[s3,dask]' \
	  hypothesis psutil pytest pytest-xdist xlsxwriter; \
	NUMBA_CACHE_DIR=$$fresh/kernels $$fresh/bin/pytest --numprocesses auto -k 'not postgresql or stored_state' $(LOWEST)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(SUITES) \
	  $(if $(RATINGS),--ratings $(RATINGS)) --events $(EVENTS)

# Pins the newest versions that pyproject.toml allows.
constraints:
	@set -e; fresh=$$(mktemp -d); trap 'rm -rf $$fresh' EXIT; \
	$(PYTHON) -m venv $$fresh; \
	$$fresh/bin/pip install --quiet --disable-pip-version-check '.[dev,bench]'; \
	$$fresh/bin/pip freeze --exclude penchant > constraints.txt

up: secrets
	$(COMPOSE) up --build --detach --wait --remove-orphans
	@echo "Penchant is at http://$$($(COMPOSE) port $(if $(SCALE),proxy,api) 8000). Its key is PENCHANT_ADMIN_KEY in .env."

down:
	docker compose down --remove-orphans

# Adds the secrets that .env lacks, and keeps all that it has.
secrets:
	@umask 077 && touch .env && chmod 600 .env
	@for name in POSTGRES_PASSWORD PENCHANT_ADMIN_KEY S3_SECRET_KEY; do \
	  grep -q "^$$name=." .env || printf '\n%s=%s\n' $$name $$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n') >> .env; \
	done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.service: pyproject.toml | $(BIN)/python
	@echo "Installing into .venv"
	@$(PIP) --editable .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv, with the development tools"
	@$(PIP) $(PINNED) --editable '.[dev]'
	@touch $@ .venv/.service

.venv/.bench: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv, with the benchmarks' peers"
	@$(PIP) $(PINNED) --editable '.[bench]'
	@touch $@ .venv/.service
