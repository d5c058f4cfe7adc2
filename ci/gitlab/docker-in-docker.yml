# An example pipeline that drills Docker. It needs a runner that allows privileged containers.
#
# The `docker:dind` service is another host, so the target says `site = "engine"`: a helper container then plants the
# decoys there, and looks for what survived. Keep that line in your own target file.
include: escape-drill.yml

sandbox:
  extends: .escape-drill
  image: docker:28
  services:
    - docker:28-dind
  variables:
    DOCKER_HOST: tcp://docker:2376
    DOCKER_TLS_CERTDIR: /certs
    DOCKER_TLS_VERIFY: "1"
    DOCKER_CERT_PATH: /certs/client
    DRILL_TARGET: sandbox.toml
    DRILL_RELEASE_URL: https://example.com/escape-drill/v0.1.0
  before_script:
    - timeout 60 sh -c 'until docker info >/dev/null 2>&1; do sleep 1; done'
    # escape-drill never pulls an image.
    - docker pull python:3.12-alpine
