FROM python:3.15-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY models models
COPY migrations migrations
RUN python -m venv /opt/penchant \
 && /opt/penchant/bin/pip install --no-cache-dir --constraint constraints.txt ".[s3,dask]"

FROM python:3.15-slim
RUN useradd --uid 10001 --create-home penchant \
 && install --directory --owner penchant --group penchant --mode 700 /data
COPY --from=build /opt/penchant /opt/penchant
ENV PATH=/opt/penchant/bin:$PATH \
    NUMBA_CACHE_DIR=/home/penchant/kernels \
    PENCHANT_DATA_DIR=/data
USER 10001
WORKDIR /home/penchant
# Compiles the kernels for the builder's CPU. On another kind, a container compiles its own as it starts.
RUN python -c "from penchant_models.training.run import warm_up_training; warm_up_training()" \
 && python -c "from penchant_models.recommender import warm_up_serving; warm_up_serving()"
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/readyz', trust_env=False).raise_for_status()"]
ENTRYPOINT ["penchant"]
CMD ["serve", "--host", "0.0.0.0"]
