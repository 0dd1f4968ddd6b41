ARG BASE=debian:bookworm-slim

FROM ${BASE} AS libraries
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/bract/bin:$PATH VIRTUAL_ENV=/opt/bract PYTHONUNBUFFERED=1 GRPC_VERBOSITY=ERROR \
    UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
RUN python3 -m venv /opt/bract && pip install --no-cache-dir uv
COPY pyproject.toml /source/
RUN python -c "import tomllib; print(*tomllib.load(open('/source/pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
        > /source/all.txt \
    && grep -v '^torch' /source/all.txt | uv pip install --requirements -
RUN useradd --create-home bract && install -d -o bract -m 700 /own && install -d -o bract /exchange
ENTRYPOINT ["python", "-m", "bract.simulation.compose"]

FROM libraries AS wheel
COPY . /source
RUN uv build --wheel --out-dir /wheel /source

# For the server, the ledger and the report: no torch.
FROM libraries AS hub
COPY --from=wheel /wheel /wheel
RUN uv pip install --no-deps /wheel/*.whl
USER bract

FROM libraries AS site
RUN uv pip install --requirements /source/all.txt
COPY --from=wheel /wheel /wheel
RUN uv pip install --no-deps /wheel/*.whl
USER bract
