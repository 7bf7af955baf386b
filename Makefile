# Each target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
# The checksum of DBRD's archive is quoted from others, and has not been confirmed.
TASKS ?= $(filter-out tasks/dbrd.yaml,$(wildcard tasks/*.yaml))
READY := .venv/installed
READY_TO_DEVELOP := .venv/installed-dev

.PHONY: quickstart install test test-slow lint format leaderboard regression validate

quickstart: $(READY)
	$(BIN)/harness run --submission quickstart

install: $(READY)

test: $(READY_TO_DEVELOP)
	$(BIN)/pytest $(PYTEST_OPTIONS)

test-slow: $(READY_TO_DEVELOP)
	$(BIN)/pytest -m slow $(PYTEST_OPTIONS)

lint: $(READY_TO_DEVELOP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY_TO_DEVELOP)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

leaderboard: $(READY)
	$(BIN)/harness leaderboard

# Scores a small untrained model, and fails unless it predicts what its published result holds.
regression: $(READY)
	$(BIN)/harness run --submission distilgpt2-likelihood --out build/regression
	$(BIN)/harness compare leaderboard/results/distilgpt2-likelihood build/regression/distilgpt2-likelihood \
		--exact --format markdown > build/regression/summary.md; status=$$?; cat build/regression/summary.md; exit $$status

# Checks every task, submission and published result against the real data, and that the pages are current.
validate: $(READY)
	$(BIN)/harness fetch $(TASKS)
	$(BIN)/harness validate tasks/*.yaml submissions/*.yaml
	$(BIN)/harness publish --check leaderboard/results/*/
	$(BIN)/harness leaderboard --out build/leaderboard
	diff -rq --exclude results leaderboard build/leaderboard

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

$(READY_TO_DEVELOP): $(READY)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
