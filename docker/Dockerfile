# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t nin-keras .
#   docker build -f docker/Dockerfile --target gpu -t nin-keras:gpu .
FROM python:3.11-slim AS base
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
COPY . /source
# A named volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 1000 trainer \
    && install -d -o trainer -g trainer /runs /home/trainer/.cache
WORKDIR /
ENTRYPOINT ["python", "-m"]
CMD ["trainers"]

# CUDA and cuDNN come as wheels; the host supplies the driver.
FROM base AS gpu
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN pip install '/source[gpu]'
USER trainer

FROM base AS cpu
RUN pip install /source
USER trainer
