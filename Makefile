PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint gpu

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[baselines,dev]'
	touch $@

demo: install
	$(BIN)/tacverse demo

# OMP_NUM_THREADS=1 prevents oversubscription: each test process would otherwise start one thread per core.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu: install
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch.cuda.is_available() is False. This target needs a CUDA device.')"
	$(BIN)/pytest --quiet -m gpu
	$(BIN)/python -m benchmarks.speed --only training mae evaluation prediction frame --frames 8192
