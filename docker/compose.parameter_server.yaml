# Asynchronous training on the bundled sample:
#   docker compose -f docker/compose.parameter_server.yaml up --build
name: nin-keras-parameter-server

x-task: &task
  build:
    context: ..
    dockerfile: docker/Dockerfile
    target: cpu
  command: [trainers.train, --strategy=parameter_server, --data=sample, --output_dir=/runs/sample]
  init: true
  # A worker that comes back joins in, and a run that lost its server or chief resumes.
  restart: on-failure:3
  # Time to finish the steps under way and save after SIGTERM.
  stop_grace_period: 2m

services:
  chief:
    <<: *task
    environment:
      TF_CONFIG: >-
        {"cluster": {"chief": ["chief:2222"], "worker": ["worker0:2222", "worker1:2222"], "ps": ["ps0:2222"]},
        "task": {"type": "chief", "index": 0}}
    # Only the chief reads data and writes.
    volumes:
      - runs:/runs
  worker0:
    <<: *task
    environment:
      TF_CONFIG: >-
        {"cluster": {"chief": ["chief:2222"], "worker": ["worker0:2222", "worker1:2222"], "ps": ["ps0:2222"]},
        "task": {"type": "worker", "index": 0}}
  worker1:
    <<: *task
    environment:
      TF_CONFIG: >-
        {"cluster": {"chief": ["chief:2222"], "worker": ["worker0:2222", "worker1:2222"], "ps": ["ps0:2222"]},
        "task": {"type": "worker", "index": 1}}
  ps0:
    <<: *task
    environment:
      TF_CONFIG: >-
        {"cluster": {"chief": ["chief:2222"], "worker": ["worker0:2222", "worker1:2222"], "ps": ["ps0:2222"]},
        "task": {"type": "ps", "index": 0}}

volumes:
  runs:
