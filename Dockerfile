# Any image with Python 3.11 or later as `python3`, with its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM $BASE AS build
# "cluster" adds PostgreSQL and Dask, and "otel" tracing. Separate them by commas.
ARG EXTRAS=""
RUN python3 -m venv /opt/tools && /opt/tools/bin/pip install --no-cache-dir uv==0.14.0 \
    && python3 -m venv --without-pip /opt/kernelwright
ENV UV_PYTHON=/opt/kernelwright UV_CONSTRAINT=requirements.lock UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /source
# The dependencies have a layer of their own, which a change to the code leaves cached.
COPY pyproject.toml requirements.lock ./
RUN /opt/tools/bin/uv pip install --requirements pyproject.toml ${EXTRAS:+--extra $EXTRAS}
COPY README.md ./
COPY core core
COPY service service
RUN /opt/tools/bin/uv pip install --no-deps .

FROM $BASE
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp kernelwright \
    && install -d -o kernelwright -g kernelwright -m 700 /data
COPY --from=build /opt/kernelwright /opt/kernelwright
ENV PATH=/opt/kernelwright/bin:$PATH KERNELWRIGHT_HOST=0.0.0.0 KERNELWRIGHT_PORT=8000 KERNELWRIGHT_DATA_DIR=/data
USER 10001:10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-I", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['KERNELWRIGHT_PORT'])); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["kernelwright"]
CMD ["serve"]
