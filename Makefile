PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test gpu lint proto docs

demo: .venv/.installed
	$(BIN)/bract simulate --baselines

test: .venv/.installed
	$(BIN)/pytest --numprocesses 2 -m 'not slow'

gpu: .venv/.installed
	$(BIN)/python benchmarks/gpu.py
	$(BIN)/pytest -k 'gpu or cuda'

# mypy reads the root folder as the package `bract` through a link of that name.
lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	link=$$(mktemp -d) && trap 'rm -r "$$link"' EXIT && ln -s "$(CURDIR)" "$$link/bract" && cd "$$link" && \
	"$(CURDIR)/$(BIN)/mypy" --config-file bract/pyproject.toml --cache-dir bract/.mypy_cache \
		$(patsubst %/py.typed,bract/%,$(wildcard */py.typed))

docs: .venv/.installed
	$(BIN)/python docs/keys.py

proto: .venv/.installed
	link=$$(mktemp -d) && trap 'rm -r "$$link"' EXIT && ln -s "$(CURDIR)" "$$link/bract" && \
	PATH="$(CURDIR)/$(BIN):$$PATH" python -m grpc_tools.protoc -I "$$link" --python_out="$$link" \
		--grpc_python_out="$$link" --mypy_out="$$link" --mypy_grpc_out="$$link" bract/proto/bract.proto

# uv installs torch's gigabytes several times faster than pip. Uncompiled, every import of torch takes 10 s.
.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	touch $@
