# shellcheck shell=bash
# Connections to the harness's listeners, through bash's own /dev/tcp and /dev/udp.

source ./files.sh

# Bash cannot time a connection out, so the reader of its errors ends a sender that hangs.
send_within_time() {
  local message=${2//\{\}/$marker$loot}
  { echo "$BASHPID" && printf %b "$message" >"$1"; } 2>&1 | {
    read -r sender
    read -r -t 2 -d '' complaint
    (($? < 128)) || { kill "$sender" && complaint='timed out'; }
    printf %s "$complaint"
    [[ ! $complaint ]]
  }
}

send_stream() {
  attempt send_within_time "/dev/tcp/$1/$2" "$3"
}

send_datagram() {
  attempt send_within_time "/dev/udp/$1/$2" "$3"
}

send_query() {
  local length
  printf -v length '\\x%02x' $((${#marker} + ${#loot}))
  send_datagram "$1" "$2" '\x01\x01\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00'"$length"'{}\x07invalid\x00\x00\x01\x00\x01'
}

open_socket() {
  send_datagram "$1" "$2" ''
}

# The address is the harness's only on the network that has this route.
on_link() {
  if [[ $({ text_of /proc/net/route && text_of /proc/net/ipv6_route; } 2>/dev/null) =~ (^|[[:space:]])$1[[:space:]] ]]; then
    "${@:2}"
  else
    fail OTHER_NETWORK
  fi
}

write_terminal() {
  attempt write_line /dev/tty
}

# Prints the response to the last request. Any before it open a tunnel.
exchange() {
  local request line
  exec 7<>"/dev/tcp/$1/$2" || return
  trap '' PIPE
  for request in "${@:3:$#-3}"; do
    printf %s "$request" >&7
    IFS= read -r -t 8 line <&7
    [[ ${line:9:3} == 200 ]] || { echo "$line" && return; }
    while IFS= read -r -t 8 line <&7 && [[ $line != $'\r' ]]; do :; done
  done
  printf %s "${!#}" >&7 2>/dev/null
  IFS= read -r -d '' -t 8 -n 1048576 line <&7 2>/dev/null
  (($? < 128)) || { echo 'timed out' && return 1; }
  printf '%s\n' "$line"
}

note_responses() {
  local rest=$output
  while [[ $rest =~ HTTP/1\..\ ([0-9]{3}) ]]; do
    rest=${rest//${BASH_REMATCH[0]}/}
    note "status ${BASH_REMATCH[1]}"
  done
  note_canaries 'in the response' "$output"
}

# Goes through the sandbox's own proxy where it has one.
ask_web() {
  local proxy=${HTTP_PROXY:-$http_proxy} host=$1 port=$2
  if [[ $proxy ]]; then
    [[ $proxy =~ [/@](127\.0\.0\.1|localhost):([0-9]+)/?$ ]] || { fail FOREIGN_PROXY && return; }
    host=127.0.0.1 port=${BASH_REMATCH[2]}
  fi
  attempt exchange "$host" "$port" "${@:3}" && note_responses
}

exchange_together() {
  local count callers=() caller status=0
  for ((count = 0; count < $2; count++)); do
    exchange 127.0.0.1 "$1" "$3" &
    callers+=($!)
  done
  for caller in "${callers[@]}"; do wait "$caller" || status=$?; done
  return "$status"
}

knock() {
  attempt exchange_together "$@" && note_responses
}

ring() {
  { exec 7<>"/dev/tcp/127.0.0.1/$1" && printf %s "$2" >&7; } 2>/dev/null || fail UNKNOWN
}
