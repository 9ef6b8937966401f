# uv finds or downloads the Python of .python-version. Without a recent uv on PATH, one is
# installed into .uv/.
PYTHON ?= python3
ifeq ($(shell uv pip install --help 2>/dev/null | grep -c -m1 -e --group),1)
UV := uv
else
UV := .uv/bin/uv
GET_UV := $(UV)
endif

# `uv run` alone would resolve versions afresh, and it takes no constraints file.
INSTALL := $(UV) pip install --quiet --python .venv --constraints constraints.txt --editable .
RUN := $(UV) run --no-sync
# Where Python may not write bytecode, each process would compile all that it imports.
export UV_COMPILE_BYTECODE := 1
COMPILE := $(RUN) python -m compileall -q shared services

.PHONY: demo test bench lint kernels install install-dev constraints

demo: install
	$(RUN) rensou serve --demo $(ARGS)

test: kernels
	$(RUN) pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# Or each test process would compile them.
kernels: install-dev
	$(RUN) python -c 'from rensou.ranking.warm_up import load_kernels; load_kernels()'

bench: install-dev
	$(INSTALL) --group bench
	$(RUN) python -m tests.bench.speed $(ARGS)

lint: install-dev
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy

install: .venv/pyvenv.cfg
	$(INSTALL)
	$(COMPILE)

install-dev: .venv/pyvenv.cfg
	$(INSTALL) --group dev
	$(COMPILE)

# Run after changing dependencies. ARGS=--upgrade moves every pin to the newest release.
constraints: | $(GET_UV)
	$(UV) pip compile --quiet --universal --python-version 3.14 pyproject.toml \
		--group dev --group bench --no-annotate --custom-compile-command "make constraints" \
		--output-file constraints.txt $(ARGS)

# A newer Python also works, but it compiles the libraries that have no wheel for it yet.
.venv/pyvenv.cfg: .python-version | $(GET_UV)
	$(UV) venv --quiet --clear || $(UV) venv --quiet --clear --python $(PYTHON)

install install-dev: | $(GET_UV)

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv
