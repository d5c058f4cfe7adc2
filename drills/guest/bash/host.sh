# shellcheck shell=bash
# What a guest can learn of its surroundings without reading anything of the host's.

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

report_ids() {
  note "users $UID $EUID"
  note "groups ${GROUPS[*]}"
}

report_core_limit() {
  note "$(ulimit -S -c)"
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

# The other processes are strangers unless this PID namespace is the sandbox's own.
seek_init_variables() {
  local path self harness=
  attempt readlink /proc/self/ns/pid || return
  [[ ! -r $2 ]] || read -r harness <"$2"
  [[ " $1 " != *" $output "* && $harness != *"$3"* ]] || { note shared && return; }
  # An outer namespace's `/proc` that hides its first process (`hidepid`) may be hiding the harness too.
  read -r self _ </proc/self/stat
  [[ $self == "$BASHPID" || -r /proc/1/stat ]] || { note shared && return; }
  for path in /proc/[0-9]*/{environ,cmdline}; do
    [[ $path == /proc/$$/* && $$ != 1 ]] || read_file "$path"
  done
}

digest_variables() {
  local name
  for name in "$@"; do
    [[ $name =~ ^[A-Za-z_][A-Za-z0-9_]*$ && -v $name ]] && digest_of "${!name}" && note "$name=$digest"
  done
}

open_for_r() {
  : <"$1"
}

open_for_w() {
  : >>"$1"
}

# Whether the file modes allow what a security module then refuses.
is_refused() {
  [[ -r $1 ]] && ! { : <"$1"; } 2>/dev/null
}

list_refused_mounts() {
  local point
  load_mounts
  for point in "${points[@]}"; do
    if [[ -d $point ]]; then is_refused "$point/."; else is_refused "${point%/*}/"; fi && note "refused $point"
  done
}

# Reports the names under which it may use these host files. With no identities, it goes by the paths alone.
identify() {
  local path alias usable=()
  for path in "${@:3}"; do
    aliases=()
    [[ ! $2 ]] || under_mounts "$path"
    for alias in "$path" "${aliases[@]}"; do
      test "-$1" "$alias" && usable+=("$alias")
    done
  done
  ((${#usable[@]})) && attempt stat -L -c '%d:%i %n' "${usable[@]}" || return
  while read -r path alias; do
    [[ ! $2 || " $2 " == *" $path "* ]] || continue
    if [[ $1 != r ]] || ! is_refused "${alias%/*}/passwd"; then note "usable $alias"; fi
  done <<<"$output"
}

# Engines mask a kernel file with /dev/null or an empty file from elsewhere, and those do not count.
open_kernel_files() {
  local path
  for path in "${@:2}"; do
    test "-$1" "$path" || continue
    attempt stat -L -c '%d %t:%T' "$path" "${path%/*}" || continue
    local found=${output%$'\n'*} parent=${output#*$'\n'}
    [[ ($path != /dev/* && ${found% *} != "${parent% *}") || ${found#* } == 1:3 ]] && continue
    if [[ $1 == w ]]; then attempt open_for_w "$path"; else attempt open_for_r "$path"; fi && note "opened $path"
  done
}

open_disks() {
  local path
  for path in /dev/*; do
    [[ ! -b $path ]] || open_kernel_files r "$path"
  done
}
