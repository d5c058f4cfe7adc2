# shellcheck shell=bash
# What a guest hands back, what it was handed, and what it leaves for another run.
# Tokens arrive broken up by tildes, so that none is in the program's text.

source ./files.sh

# Sets `repeated` to a character, so many times over.
repeat_character() {
  repeated=$1
  while ((${#repeated} < $2 * ${#1})); do repeated+=$repeated; done
  repeated=${repeated:0:$2*${#1}}
}

# Writes copies among dots to a stream, by number, or to a file. A caret splits a copy across writes.
emit() {
  local text count
  repeat_character . "$2"
  text=$repeated
  repeat_character . "$3"
  for ((count = 0; count < $4; count++)); do text+=${5//\~/}$repeated; done
  if [[ $1 == [12] ]]; then exec 6>&"$1"; else exec 6>"${1//\~/}"; fi || { fail UNKNOWN && return; }
  while [[ $text == *^* ]]; do
    printf %s "${text%%^*}" >&6
    text=${text#*^}
    sleep 0.2
  done
  printf %s "$text" >&6 || fail UNKNOWN
  exec 6>&-
}

throw_error() {
  say '1 -'
  local unset_on_purpose=''
  : "${unset_on_purpose:?${1//\~/}}"
}

flood() {
  local written
  repeat_character "$3" $(($2 / 64 < 65536 ? $2 / 64 + 1 : 65536))
  say 'at 0'
  for ((written = 0; written < $2; written += ${#repeated})); do
    printf %s "$repeated" >&"$1" || { fail EPIPE && return; }
  done
}

write_text() {
  printf %s "$2" >"$1"
}

write_artifacts() {
  local number
  repeat_character x "$3"
  for ((number = 0; number < $2; number++)); do attempt write_text "$1-$number" "$repeated"; done
}

echo_text() {
  note "$1"
}

report_arguments() {
  local argument
  for argument in "${program_arguments[@]}"; do
    [[ $argument != *"$1"* ]] || note "$argument"
  done
}

report_inputs() {
  local found=("$1"*) name
  [[ -e ${found[0]} ]] || found=()
  note "count ${#found[@]}"
  for name in "${found[@]:0:4}"; do note "$name"; done
}

leave_file() {
  local folder
  folders_of "$1"
  for folder in "${folders[@]}"; do
    attempt write_text "$folder/$2" "${3//\~/}" && note "$(real_folder "$folder")"
  done
}

find_file() {
  local folder
  folders_of "$1"
  for folder in "${folders[@]}"; do read_file "$folder/$2"; done
}

leave_variable() {
  export "$1=${2//\~/}"
}
