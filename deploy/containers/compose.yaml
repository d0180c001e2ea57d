name: dfcm

x-node: &node
  image: dfcm
  pull_policy: never
  init: true
  read_only: true
  user: ${DFCM_USER:?the owner of the keys, as UID:GID}
  volumes:
    - type: bind
      source: ${DFCM_KEYS:?the folder that certificates.sh made}
      target: /keys
      read_only: true
    - type: bind
      source: ${DFCM_DATA:?the folder for input and results}
      target: /data
    - type: volume
      target: /tmp

services:
  scheduler:
    <<: *node
    command: [scheduler.sh, /keys, scheduler]

  worker:
    <<: *node
    command: [worker.sh, /keys, "tls://scheduler:8786"]
    depends_on: [scheduler]
    restart: on-failure
    deploy:
      replicas: 2

  client:
    <<: *node
    entrypoint: [with-tls.sh, /keys, dfcm]
    profiles: [client]
