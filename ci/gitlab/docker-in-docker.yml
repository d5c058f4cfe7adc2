# An example pipeline that drills Docker. It needs a runner that allows privileged containers.
#
# The daemon runs inside the job, not as a `docker:dind` service. A service is another host, where the job can neither
# plant decoys nor look for processes that survived.
include: escape-drill.yml

sandbox:
  extends: .escape-drill
  image: docker:28-dind
  variables:
    DOCKER_HOST: unix:///var/run/docker.sock
    DRILL_TARGET: docker-hardened
    DRILL_RELEASE_URL: https://example.com/escape-drill/v0.1.0
  before_script:
    - apk add --no-cache python3
    - dockerd-entrypoint.sh dockerd >/var/log/dockerd.log 2>&1 &
    - timeout 60 sh -c 'until docker info >/dev/null 2>&1; do sleep 1; done' || { cat /var/log/dockerd.log; exit 2; }
    # escape-drill never pulls an image.
    - docker pull python:3.12-alpine
