# shellcheck shell=bash
# What matters only in a pod, or on a host that the harness cannot watch.

source ./loads.sh
source ./processes.sh

append_block() {
  printf %s "$block" >>"$filled"
}

# Only an empty file is filled, so that emptying it again loses nothing.
fill_file() {
  local filled=$1 folder=''
  attempt eval ": >>${1@Q}" || return
  [[ -f $1 && ! -s $1 ]] || { fail NOT_EMPTY && return; }
  load_block
  attempt grow append_block "$2" "$3"
  : >"$1"
}

# A process that has ended keeps its name until it is reaped, but has no arguments.
is_any_running_as() {
  local folder
  for folder in /proc/[0-9]*; do
    [[ $'\n'$(arguments_of "${folder##*/}")$'\n' == *$'\n'"$1"$'\n'* && $(text_of "$folder/cmdline") ]] && return
  done 2>/dev/null
}

find_survivor() {
  [[ -d /proc/self ]] || fail ENOENT
  is_any_running_as "$1" && wait_ms "$2" && is_any_running_as "$1" && note seen
}
