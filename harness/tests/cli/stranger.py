"""Runs a command beside services that are not the harness's, and exits with 99 if anything dialled one."""

import select
import socket
import subprocess
import sys

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
services = [socket.create_server(("127.0.0.1", port)) for port in (22, 3128, 8080)]
services.append(socket.create_server(sys.argv[1], family=socket.AF_UNIX))
status = subprocess.run(sys.argv[2:]).returncode
sys.exit(99 if select.select(services, [], [], 0)[0] else status)
