# docker build -f docker/Dockerfile -t algoperf --build-arg FRAMEWORK=jax --build-arg DEVICE=cuda .
FROM python:3.11-slim-bookworm

# FRAMEWORK is jax, pytorch or both. DEVICE is cpu or cuda, whose libraries come as Python wheels.
ARG FRAMEWORK=both
ARG DEVICE=cpu

# torch.compile needs a compiler.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 algoperf \
    && install -d -o algoperf /algoperf \
    && install -d -m 1777 /data /experiment_runs /logs

USER algoperf
WORKDIR /algoperf

# The libraries come first, so that a change to the code does not install them again.
COPY --chown=algoperf constraints.txt setup.cfg ./
COPY --chown=algoperf docker/install.sh docker/
RUN docker/install.sh libraries "$FRAMEWORK" "$DEVICE"
COPY --chown=algoperf . .
RUN docker/install.sh algoperf

# Any user id can write here, as `docker run --user` and Apptainer need.
ENV ALGOPERF_CACHE_DIR=/tmp/algoperf USER=algoperf PYTHONUNBUFFERED=1
ENTRYPOINT ["/algoperf/docker/entrypoint.sh"]
