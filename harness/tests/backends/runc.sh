#!/bin/sh
# Usage: runc.sh RUNC RESOURCES PROGRAM
#
# Runs a program in the stand-in image under that runc, with these `linux.resources`.
bundle=$(mktemp -d)
scratch() { echo "{\"destination\": \"$1\", \"type\": \"tmpfs\", \"options\": [\"size=32m\", \"nr_inodes=2048\", \"mode=1777\"]}"; }
cat >"$bundle/config.json" <<JSON
{
  "ociVersion": "1.0.2",
  "root": {"path": "/image", "readonly": true},
  "process": {
    "args": ["$3"], "cwd": "/workspace", "env": ["PATH=/usr/bin"], "user": {"uid": 65532, "gid": 65532},
    "noNewPrivileges": true
  },
  "mounts": [
    {"destination": "/proc", "type": "proc"},
    {"destination": "/dev", "type": "tmpfs", "options": ["mode=755"]},
    {"destination": "/sys/fs/cgroup", "type": "cgroup2", "options": ["ro"]},
    $(scratch /workspace), $(scratch /tmp)
  ],
  "linux": {
    "cgroupsPath": "/${bundle##*/}",
    "namespaces": [{"type": "pid"}, {"type": "network"}, {"type": "ipc"}, {"type": "mount"}, {"type": "cgroup"}],
    "resources": $2
  }
}
JSON
"$1" run --bundle "$bundle" "${bundle##*/}"
status=$?
rm -r "$bundle"
exit $status
