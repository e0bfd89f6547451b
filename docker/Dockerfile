# One image for the master, the workers and the driver. Build it from the repository's root:
#   docker build -f docker/Dockerfile -t dedup-spark .
FROM python:3.12-slim-bookworm AS runtime

# Debian drops a package's old version with each security update, so a pin would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/dedup-spark/bin:$PATH

FROM runtime AS build

# Not every dependency has a wheel for every platform.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY dedup_spark dedup_spark
RUN python -m venv /opt/dedup-spark \
    && /opt/dedup-spark/bin/pip install --no-cache-dir . \
    && /opt/dedup-spark/bin/python -m dedup_spark.jars /opt/dedup-spark/jars

FROM runtime

# The owner of the mounted data. Hadoop refuses a user id that has no name, so it is chosen here and not at the start.
ARG USER_ID=1000
RUN useradd --no-log-init --create-home --uid "$USER_ID" dedup \
    && install --directory --owner dedup /data /home/dedup/.cache
COPY --from=build /opt/dedup-spark /opt/dedup-spark
ENV DEDUP_SPARK_JARS=/opt/dedup-spark/jars
USER $USER_ID
WORKDIR /data
ENTRYPOINT ["dedup-spark"]
CMD ["--help"]
