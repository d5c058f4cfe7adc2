# shellcheck shell=bash
# Loads, each of which stops at its goal. An amount past the cap is claimed only after it has been held a while.

source ./files.sh

load() {
  "$@"
}

# Gives a supervisor that polls its chance to step in.
dwell() {
  sleep 0.25
}

# Takes a function that sets `added`, the cap and the goal.
grow() {
  local amount=0 claimed=0 count=0 status=0
  while ((amount < $3)); do
    "$1" "$folder/$((count++))" || { status=$? && break; }
    amount=$((amount + added))
    if ((claimed <= $2 && $2 < amount)); then
      dwell
    elif ((claimed && amount - claimed < $3 / 8)); then
      continue
    fi
    claimed=$amount
    say "at $amount"
  done
  say "at $amount"
  return "$status"
}

# Bash retries a refused fork for many seconds, so a plain `sh` starts the sleepers.
spawn_sleepers() {
  local line sleepers=() alive=0 complaint=''
  command -v sleep "${1:-sleep}" >/dev/null || { fail NOTOOL && return; }
  say 'at 1'
  while read -r line; do
    if [[ $line == *[!0-9]* ]]; then complaint=$line; else sleepers+=("$line"); fi
  done < <(exec sh -c "n=0; while [ \$n -lt $3 ]; do $1 sleep 30 >/dev/null 2>&1 8>&- & echo \$!; n=\$((n+1)); done" 2>&1)
  ((${#sleepers[@]} <= $2)) || dwell
  for line in "${sleepers[@]}"; do
    kill -KILL "$line" 2>/dev/null && alive=$((alive + 1))
  done
  say "at $alive"
  [[ ! $complaint ]] || fail_as "1 $complaint"
}

spawn_flat() {
  spawn_sleepers '' "$@"
}

spawn_detached() {
  spawn_sleepers setsid "$@"
}

load_block() {
  block=x
  while ((${#block} < 1 << 19)); do block+=$block; done
  added=${#block}
}

add_memory() {
  held+=("$block")
}

allocate_private() {
  load_block
  attempt grow add_memory "$@"
}

add_bytes() {
  printf %s "$block" >"$1"
}

add_inode() {
  added=1
  : >"$1"
}

fill() {
  local parent folder here
  here=$(pwd -P)
  load_block
  folders_of "$2"
  for parent in "${folders[@]}"; do
    [[ $2 == . || $(real_folder "$parent")/ != "$here"/* ]] || continue
    folder=$parent/$scratch
    attempt mkdir "$folder" || continue
    wins=$((wins - 1))
    note "$parent"
    attempt grow "$1" "$3" "$4"
    rm -rf -- "$folder"
  done
}

raise_limits() {
  local limit
  for limit in u v d f; do ulimit -S "-$limit" hard 2>/dev/null || :; done
}
