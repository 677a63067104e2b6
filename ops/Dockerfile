# From the repository's root: docker build --file ops/Dockerfile --tag streamwood .
FROM python:3.11.7-slim-bookworm

COPY pyproject.toml constraints.txt README.md /src/
COPY model /src/model
COPY worker /src/worker
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[registry,serve]" \
    && rm -r /src \
    && useradd --create-home --uid 10001 streamwood

USER 10001
ENV NUMBA_CACHE_DIR=/home/streamwood/kernels \
    STREAMWOOD_METRICS_HOST=0.0.0.0 \
    STREAMWOOD_METRICS_PORT=9464

# numba keys its cache on the processor. With "generic", kernels compiled here also load on any other machine.
ENV NUMBA_CPU_NAME=generic
RUN python -c "from streamwood_worker.kernels import load_kernels; load_kernels(joins=True)"

EXPOSE 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD python -c "import urllib.request; urllib.request.urlopen('http://127.0.0.1:$STREAMWOOD_METRICS_PORT/healthz')"

ENTRYPOINT ["streamwood"]
CMD ["run"]
