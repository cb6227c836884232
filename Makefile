PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
COMPOSE := docker compose $(if $(SCALE),--file docker-compose.yml --file docker-compose.scale.yml)

.PHONY: install demo test drills lint bench constraints up down secrets

install: .venv/.service

demo: install
	$(BIN)/penchant serve --demo $(if $(PORT),--port $(PORT))

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto -m 'not drill'

drills: .venv/.dev
	$(BIN)/pytest --numprocesses auto -m drill

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(if $(RATINGS),--ratings $(RATINGS)) $(SUITES)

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

.venv/.service: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv"
	@$(PIP) --editable .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv, with the development tools"
	@$(PIP) --editable '.[dev]'
	@touch $@ .venv/.service

.venv/.bench: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv, with the benchmarks' peers"
	@$(PIP) --editable '.[bench]'
	@touch $@ .venv/.service
