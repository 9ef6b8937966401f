# One image for every service. From the project's root:
#   docker build -f deploy/Dockerfile -t rensou:local .
FROM python:3.14-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 VIRTUAL_ENV=/opt/rensou
COPY pyproject.toml constraints.txt ./
RUN uv venv /opt/rensou && uv pip install --constraints constraints.txt -r pyproject.toml
COPY . .
RUN uv pip install --no-deps .

FROM python:3.14-slim
RUN useradd --uid 10001 --user-group --home-dir /tmp rensou
COPY --from=build /opt/rensou /opt/rensou
# /tmp is the only directory that a service writes to.
ENV PATH=/opt/rensou/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/numba \
    PYTHONUNBUFFERED=1 \
    RENSOU_HOST=0.0.0.0
USER 10001:10001
WORKDIR /tmp
EXPOSE 8750
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8750/readyz')"]
ENTRYPOINT ["rensou"]
CMD ["--help"]
