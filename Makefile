# The app runs on either version. The tests need the first, because they use PyG's layers.
TEST_VERSION := $(shell cat .python-version)
RUN_VERSIONS := $(TEST_VERSION) 3.15
BIN := .venv/bin
MARKS ?= not thorough and not fresh_install

.PHONY: run test lint docs install install-dev

run: install
	$(BIN)/streamlit run app.py

# One worker drives the browser, and mostly waits. The other runs the rest.
test: install-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup -m "$(MARKS)"

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The API reference, in site/. A broken reference is an error.
docs: install-dev
	$(BIN)/zensical build --strict --clean

install:
	@PYTHON='$(PYTHON)' sh scripts/install.sh requirements.txt $(RUN_VERSIONS)

install-dev:
	@PYTHON='$(PYTHON)' sh scripts/install.sh requirements-dev.txt $(TEST_VERSION)
