# Two targets: `api`, without torch, for the service and the ledger; and `retrain`.
FROM python:3.11-slim-trixie AS base
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1 FAIRCDA_HOME=/var/lib/faircda
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home faircda \
    && install -d -o faircda -g faircda -m 700 /var/lib/faircda
WORKDIR /opt/faircda
COPY pyproject.toml constraints.txt docker/serving_requirements.py ./
RUN python serving_requirements.py > serving.txt && pip install -c constraints.txt -r serving.txt

FROM base AS wheel
COPY README.md LICENSE ./
COPY jobs jobs
COPY recsys recsys
COPY service service
RUN pip wheel --no-deps --wheel-dir /wheel .

FROM base AS retrain
# The default build of torch brings gigabytes of GPU libraries. See install_torch.py for both arguments.
ARG TORCH=cpu
ARG TORCH_INDEX=
COPY scripts/install_torch.py ./
RUN UV_NO_CACHE=1 python install_torch.py
COPY --from=wheel /wheel /wheel
RUN pip install -c constraints.txt /wheel/*.whl
COPY docker/nightly.sh ./
USER 10001:10001
CMD ["sh", "/opt/faircda/nightly.sh"]

FROM base AS api
COPY --from=wheel /wheel /wheel
RUN pip install --no-deps /wheel/*.whl
USER 10001:10001
EXPOSE 8000
CMD ["faircda", "serve", "--host", "0.0.0.0", "--port", "8000"]
