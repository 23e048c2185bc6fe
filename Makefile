PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --constraint constraints.txt

.PHONY: install demo test lint pins

# TORCH=cpu or TORCH=gpu chooses PyTorch's build. By default it is the CPU's, unless a GPU is present.
install: .venv/installed

demo: .venv/installed
	$(BIN)/faircda demo $(ARGS)

test: .venv/installed-dev
	sh .ci/system-packages
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites constraints.txt from a fresh environment with the newest versions that pyproject.toml allows.
# PyTorch keeps its pin: change that line by hand first.
pins:
	$(PYTHON) -m venv --clear .venv-pins
	TORCH=cpu .venv-pins/bin/python scripts/install_torch.py
	.venv-pins/bin/pip install --editable '.[vision,dev]'
	.venv-pins/bin/pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python scripts/install_torch.py
	$(INSTALL) --editable .
	touch $@

# gbstats is only an oracle for tests. It asks for an old NumPy, and runs well on ours.
.venv/installed-dev: .venv/installed
	$(INSTALL) --quiet --editable '.[vision,dev]'
	$(INSTALL) --quiet --no-deps gbstats==0.8.0
	touch $@
