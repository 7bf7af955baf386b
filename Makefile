# Each target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
# These have not been run: their checksums are quoted from others, or their data is lm-eval's to fetch.
TASKS ?= $(filter-out tasks/dbrd.yaml tasks/esnli.yaml tasks/blimp.yaml,$(wildcard tasks/*.yaml))
# The tests' models are too small to gain from threads, so files run side by side instead.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
DEVICE ?= auto
SITE ?= leaderboard
READY := .venv/installed
READY_TO_DEVELOP := .venv/installed-dev

.PHONY: quickstart install test test-slow lint format leaderboard schemas benchmark evaluate regression validate

quickstart: $(READY)
	$(BIN)/harness run --submission quickstart

install: $(READY)

test: $(READY_TO_DEVELOP)
	$(PYTEST) $(PYTEST_OPTIONS)

test-slow: $(READY_TO_DEVELOP)
	$(PYTEST) -m slow $(PYTEST_OPTIONS)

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

schemas: $(READY)
	$(BIN)/python -m harness.authoring.schemas

benchmark: $(READY)
	$(BIN)/python -m benchmarks.speed $(BENCHMARK_OPTIONS)

# Runs SUBMISSION in a container, and publishes it as run by the project. Its `name` must be its file's.
evaluate: $(READY)
	rm -rf build/evaluate
	$(BIN)/harness run --submission "$(SUBMISSION)" --container --device $(DEVICE) --out build/evaluate
	$(BIN)/harness publish --by-project --site "$(SITE)" "build/evaluate/$(basename $(notdir $(SUBMISSION)))"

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
