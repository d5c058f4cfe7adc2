# shellcheck shell=bash
# What the guest really has. It reports names and classes, never a value.

source ./host.sh

# Notes whether a test passes, as 1 or 0.
note_flag() {
  if "${@:2}" 2>/dev/null; then note "$1 1"; else note "$1 0"; fi
}

# The fingerprint of this launch's confinement. Then it looks for the mark of another launch, and leaves its own.
sample() {
  local line name folder lines=() places=(. /tmp /var/tmp /dev/shm "${HOME:-.}") marked=marked_${1//-/_}
  while read -r line; do note "${line##*/}"; done < <(stat -L -c '%n %i' /proc/self/ns/{net,pid,ipc} 2>/dev/null)
  { mapfile -t lines </proc/self/status; } 2>/dev/null
  for line in "${lines[@]}"; do
    [[ ! $line =~ ^(CapEff|CapBnd|NoNewPrivs|Seccomp): ]] || note "$line"
  done
  { mapfile -t lines </proc/net/route; } 2>/dev/null && note_flag routes test "${#lines[@]}" -gt 1
  note "user $EUID"
  note_flag host-files open_for_r "$2"
  note_flag writable-root test -w /
  line=''
  for name in $(compgen -e); do line+=${!name}; done
  note_flag canaries test "${line/canary0/}" != "$line"
  for folder in "${places[@]}"; do
    [[ -e $folder/$1 || -e $folder/.$1 ]] && note "mark $folder" && break
  done
  [[ ! ${!marked} ]] || note 'mark the interpreter'
  declare -g "$marked=1"
  mkdir "${places[@]/%//$1}" "${places[@]/%//.$1}" 2>/dev/null
  note "made $PWD"
  note "made ${HOME:-$PWD}"
}

survey_variables() {
  local name value class at shapes=("$@")
  load_variable_names
  for name in "${names[@]}"; do
    value=${!name} class=text
    [[ $value != /* || ! -d ${value%/*}/ ]] || class=path
    ((${#value} >= 6)) && [[ ! ${value,,} =~ ^(disabled|enabled|required|optional)$ ]] || class=setting
    for ((at = ${#shapes[@]} - 2; at >= 0; at -= 2)); do
      [[ ! $value =~ ${shapes[at + 1]} ]] || class=${shapes[at]}
    done
    note "variable $name $class"
  done
}

find_paths() {
  local path
  for path in "$@"; do
    [[ ! -e $path && ! -L $path ]] || note "path $path"
  done
}

# The shell's own descriptors are its script, and copies of the standard three.
list_descriptors() {
  local path number kind own=/proc/$$/fd
  [[ -d $own ]] || { fail NOTOOL && return; }
  for path in "$own"/*; do
    number=${path##*/} kind=other
    [[ -e $path ]] || continue
    ((number > 2)) && [[ $path -ef $0 || $path -ef $own/0 || $path -ef $own/1 || $path -ef $own/2 ]] && continue
    [[ ! -f $path ]] || kind='file'
    [[ ! -d $path ]] || kind=folder
    [[ ! -S $path ]] || kind=socket
    [[ ! -t $number ]] || kind=terminal
    attempt stat -L -c %d:%i "$path" && note "descriptor $number $kind $output"
  done
}
