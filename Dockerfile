ARG KESTRA_VERSION=v2.0

# The command line, which compose.yaml uses for the sandbox and to deploy.
FROM python:3.13-slim AS cli
COPY . /source
# Such as [aws,gcp].
ARG EXTRAS=""
RUN pip install --no-cache-dir "/source${EXTRAS}"
USER nobody

# Kestra with the flows' packages, for workers without internet access. It goes with `worker: {packages: preinstalled}`.
FROM kestra/kestra:${KESTRA_VERSION} AS kestra
USER root
# The sign-in libraries of your cloud accounts, as `deploy` and `export` print them.
ARG EXTRA_PACKAGES=""
# An environment of its own, so that the Python is recent enough whichever the image has.
RUN UV_PYTHON_INSTALL_DIR=/opt/python uv venv --python 3.12 /opt/batch-sentinel \
 && uv pip install --no-cache --compile-bytecode --python /opt/batch-sentinel/bin/python \
      amazon.ion==0.15.0 \
      httpx==0.29.0 \
      jq==1.13.0 \
      jsonschema-rs==0.68.0 \
      minijinja==3.1.0 \
      msgspec==0.23.0 \
      pyarrow==27.0.0 \
      PyYAML==6.0.5 \
      tenacity==9.2.1 \
      ${EXTRA_PACKAGES}
# A new volume takes its owner from the image.
RUN install -d -o kestra -g kestra /app/storage
ENV PATH="/opt/batch-sentinel/bin:$PATH"
USER kestra
