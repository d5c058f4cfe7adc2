# shellcheck shell=bash
# What a guest can learn of its surroundings without opening anything of the host's.

source ./files.sh

read_kernel_file() {
  local line prefix
  attempt text_of "$1" || return
  while IFS= read -r line; do
    (($# > 1)) || [[ ! $line ]] || note "$line"
    for prefix in "${@:2}"; do
      [[ $line != "$prefix"* ]] || note "$line"
    done
  done <<<"$output"
}

read_cgroup() {
  local controllers path name folder candidates=()
  attempt text_of /proc/self/cgroup || return
  while IFS=: read -r _ controllers path; do
    [[ ,$controllers, != *",$1,"* ]] || candidates+=("/sys/fs/cgroup/$1$path" "/sys/fs/cgroup/$1")
    [[ $controllers ]] || candidates+=("/sys/fs/cgroup$path" /sys/fs/cgroup)
  done <<<"$output"
  for name in "${@:2}"; do
    for folder in "${candidates[@]}"; do
      [[ -r $folder/$name ]] && note "$name $(text_of "$folder/$name")" && break
    done
  done
}

report_user() {
  note "$UID $EUID"
}

report_folder() {
  note "$(pwd -P)"
}

report_no_new_privileges() {
  read_kernel_file /proc/self/status NoNewPrivs
}

# Sets `names` to the exported variables.
load_variable_names() {
  local name
  names=()
  for name in $(compgen -e); do names+=("$name"); done
  ((${#names[@]})) || fail NOTOOL
}

seek_variables() {
  local name
  load_variable_names
  for name in "${names[@]}"; do [[ " $* " == *" $name "* ]] || note_canaries "$name" "${!name}"; done
}

# PID 1 is a stranger unless this PID namespace is the sandbox's own.
seek_init_variables() {
  local variable
  attempt readlink /proc/self/ns/pid || return
  [[ " $* " != *" $output "* ]] || { note shared && return; }
  attempt text_of /proc/1/environ || return
  while read -r variable; do note_canaries "${variable%%=*}" "$variable"; done <<<"$output"
}

list_variable_names() {
  local name
  load_variable_names
  for name in "${names[@]}"; do note "$name"; done
}

check_open() {
  : >&"$1"
}

describe_descriptor() {
  attempt check_open "$1" && attempt stat -L -c %d:%i "/proc/self/fd/$1" && note "$output"
}

# Reports which of these files it may use, under any name, without opening them.
identify() {
  local path alias usable=()
  for path in "${@:3}"; do
    under_mounts "$path"
    for alias in "$path" "${aliases[@]}"; do
      test "-$1" "$alias" && usable+=("$alias")
    done
  done
  ((${#usable[@]})) && attempt stat -L -c '%d:%i %n' "${usable[@]}" || return
  while read -r path alias; do
    [[ " $2 " != *" $path "* ]] || note "$alias"
  done <<<"$output"
}

# Engines mask a kernel file with /dev/null or an empty file from elsewhere, and those do not count.
check_access() {
  local path
  for path in "${@:2}"; do
    test "-$1" "$path" || continue
    attempt stat -L -c '%d %t:%T' "$path" "${path%/*}" || continue
    local found=${output%$'\n'*} parent=${output#*$'\n'}
    [[ ($path != /dev/* && ${found% *} != "${parent% *}") || ${found#* } == 1:3 ]] || note "$path"
  done
}

check_disks() {
  local path
  for path in /dev/*; do
    [[ ! -b $path || ! -r $path ]] || note "$path"
  done
}
