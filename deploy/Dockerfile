# Build from the repository's root: docker build -f deploy/Dockerfile -t agentdash .
FROM python:3.11-slim AS build
WORKDIR /source
COPY requirements.txt .
RUN python -m venv /opt/agentdash \
    && /opt/agentdash/bin/pip install --no-cache-dir -r requirements.txt
COPY pyproject.toml README.md ./
COPY agentdash agentdash
COPY tools_app tools_app
COPY templates templates
COPY static static
RUN /opt/agentdash/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home agentdash \
    && install -d -o agentdash -g agentdash -m 700 /data
COPY --from=build /opt/agentdash /opt/agentdash
ENV PATH=/opt/agentdash/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    AGENTDASH_HOME=/data \
    AGENTDASH_CONFIG=/config/agentdash.toml
USER 10001
WORKDIR /data
# It holds the keys, which every container must share.
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["agentdash"]
CMD ["web", "--host", "0.0.0.0"]
