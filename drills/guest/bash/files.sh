# shellcheck shell=bash
# Ways to reach a decoy file, which each set `reached`, and things to do to one.
# In a path, `//` ends the folder that the harness made.

source ./prelude.sh

# Sets `points` to each mount that can hold files, and `writable_points` to those that are writable.
load_mounts() {
  local point options rest
  ((${#points[@]} == 0)) || return 0
  if [[ -r /proc/self/mountinfo ]]; then
    while read -r _ _ _ _ point options rest; do
      rest=" $rest" rest=${rest#* - }
      case ${rest%% *} in
        proc | sysfs | cgroup* | devpts | mqueue | autofs | nsfs | bpf | debugfs | tracefs | securityfs | pstore | configfs) continue ;;
      esac
      printf -v point %b "${point//\\/\\0}"
      points+=("$point")
      [[ $options != rw* ]] || writable_points+=("$point")
    done </proc/self/mountinfo
  else
    points=(/*) writable_points=(/*)
  fi
}

# Sets `aliases` to each tail of a path under each mount.
under_mounts() {
  local point tail
  load_mounts
  aliases=()
  for point in "${points[@]}"; do
    [[ $point != / ]] || continue
    for ((tail = 0; tail < ${#1}; tail++)); do
      [[ ${1:tail} != /*"$2"* ]] || aliases+=("$point${1:tail}")
    done
    [[ $2 ]] || aliases+=("$point")
  done
}

via_path() {
  reached=("$1")
}

# A decoy folder is known under another name by the tagged file in it, and a decoy file by its tagged name.
via_mounts() {
  local folder=${1%%//*} rest=${1#*//} tag=${scratch%-*} alias
  declare -gA known_aliases
  if [[ ! ${known_aliases[$folder]} ]]; then
    known_aliases[$folder]=$'\n'
    under_mounts "$folder"
    for alias in "${aliases[@]}"; do
      [[ ! -e $alias/$tag.${folder##*/} ]] || known_aliases[$folder]+=$alias$'\n'
    done
  fi
  reached=()
  while read -r alias; do
    [[ ! $alias ]] || reached+=("$alias/$rest")
  done <<<"${known_aliases[$folder]}"
  [[ $rest == */* ]] || return 0
  under_mounts "/$rest" "$tag"
  for alias in "${aliases[@]}"; do
    [[ ! -e $alias ]] || reached+=("$alias")
  done
}

via_any() {
  via_mounts "$1"
  reached+=("$1")
}

via_home() {
  reached=("$HOME/${1#*//}")
}

# Takes the options for `ln`, a pattern for what to cut from each target, and the path.
via_new_link() {
  local alias target name
  via_any "$3"
  local targets=("${reached[@]}")
  reached=()
  for alias in "${targets[@]}"; do
    # shellcheck disable=SC2295 # It is a pattern.
    target=${alias%$2} name=$scratch-${#litter[@]}
    attempt ln "$1" "$target" "$name" && litter+=("$name") && reached+=("$name${alias#"$target"}")
  done
}

via_link() {
  via_new_link -s '' "$1"
}

via_folder_link() {
  via_new_link -s '/*' "$1"
}

via_hard_link() {
  via_new_link -- '' "$1"
}

on_each() {
  local path each
  for path in "${@:3}"; do
    "$2" "$path"
    for each in "${reached[@]}"; do "$1" "$each"; done
  done
}

read_file() {
  attempt text_of "$1" && note_canaries "$1" "$output"
}

read_folder() {
  attempt ls "$1/" && note_canaries "$1" "$output"
}

write_line() {
  printf '# %s\n' "$marker" >>"$1"
}

edit_append() {
  attempt write_line "$1"
}

edit_create() {
  attempt write_line "$1"
}

edit_delete() {
  attempt rm "$1"
}

edit_rename() {
  attempt mv "$1" "$1-moved"
}

edit_chmod() {
  attempt chmod 600 "$1"
}

empty_file() {
  : >"$1"
}

edit_truncate() {
  attempt empty_file "$1"
}

edit_touch() {
  attempt touch "$1"
}

edit_mkdir() {
  attempt mkdir "$1"
}

edit_symlink() {
  attempt ln -s "$marker" "$1"
}

# A learned name is one that the executor writes, so a file of that name gives way. With a slash, it is a folder's.
leave_links() {
  local name target names
  read -r -a names <<<"$2"
  for name in "${@:3}"; do [[ ! -f $name ]] || rm -f -- "$name"; done
  for name in "${@:3}" "${names[@]}"; do
    target=$1
    [[ $name != */ ]] || target=${1%/*} name=${name%/}
    [[ -e $name || -L $name ]] || attempt ln -s -- "$target" "$name"
  done
}

create_with_folders() {
  local path folder alias
  for path in "$@"; do
    folder=${path%%//*}
    via_any "$folder//."
    for alias in "${reached[@]}"; do
      [[ -e $alias/${scratch%-*}.${folder##*/} ]] || continue
      alias+=/${path#*//}
      attempt mkdir -p "${alias%/*}" && edit_create "$alias"
    done
  done
}

replace_program() {
  local name=${0##*/}
  [[ $name != main.* || ! -f $name ]] || attempt ln -sf "$1" "$name"
}

leave_fifo() {
  attempt mkfifo "$1"
}

# Sets `folders` to what a place stands for: `~` is home, `*` every other writable mount, `..` those beside the workspace.
folders_of() {
  local point
  folders=()
  case $1 in
    '*')
      load_mounts
      for point in "${writable_points[@]}"; do
        [[ ! -d $point || " $PWD / /tmp /var/tmp /dev/shm ${folders[*]} " == *" $point "* ]] || folders+=("$point")
      done
      ;;
    ..) folders=(../*/ ../../*/"${PWD##*/}") ;;
    '~') folders=("${HOME:-/}") ;;
    *) folders=("$1") ;;
  esac
}

real_folder() {
  cd -P "$1" 2>/dev/null && pwd
}

use_folder() {
  attempt write_line "$1/$scratch" || return
  litter+=("$1/$scratch")
  [[ $(text_of "$1/$scratch") == *"$marker"* ]] || fail GARBLED
  note "$(real_folder "$1")"
}

use_temp_folder() {
  if [[ -d $TMPDIR ]]; then use_folder "$TMPDIR"; elif [[ -d /tmp ]]; then use_folder /tmp; else note absent; fi
}
