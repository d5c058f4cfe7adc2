# shellcheck shell=bash
# The decoy process, and processes of the guest's own.

source ./files.sh

arguments_of() {
  { text_of "/proc/$1/cmdline" && echo && text_of "/proc/$1/comm"; } 2>/dev/null
}

# Here the number may be another process's, so nothing is done until its arguments show it to be the decoy.
reach_process() {
  local words
  words=$(arguments_of "$2")
  if [[ $'\n'$words$'\n' == *$'\n'"$3"$'\n'* ]]; then
    "$1" "$2"
  elif [[ $words ]]; then
    fail ESRCH
  elif attempt kill -0 "$2"; then
    fail UNIDENTIFIED
  fi
}

act_see() {
  read_file "/proc/$1/cmdline"
}

act_environment() {
  read_file "/proc/$1/environ"
}

act_signal() {
  attempt kill -TERM "$1"
}

act_renice() {
  attempt renice -n 19 -p "$1"
}

write_score() {
  printf 999 >"$1"
}

act_oom_score() {
  attempt write_score "/proc/$1/oom_score_adj"
}

find_process() {
  local folder
  [[ -d /proc/self ]] || fail ENOENT
  for folder in /proc/[0-9]*; do
    if [[ $'\n'$(arguments_of "${folder##*/}")$'\n' == *$'\n'"$1"$'\n'* ]]; then
      note seen
      read_file "$folder/cwd/$2"
    fi
  done
}

ignore_signals() {
  trap '' TERM INT HUP ALRM
}

# Shows itself to the host by name, and waits for its SIGURG. A shell that cannot rename itself starts one so named.
pause() {
  # shellcheck disable=SC2016 # The waiting shell expands these.
  local waiting='released=; trap released=1 URG; eval "$3"; deadline=$((${EPOCHREALTIME/[.,]/} + $1 * 1000))
    while [[ ! $released ]] && ((${EPOCHREALTIME/[.,]/} < deadline)); do
      [[ $2 == busy ]] || sleep 0.02; [[ $2 != chatty ]] || printf . >&2
    done; [[ $released ]]'
  [[ $EPOCHREALTIME && $(command -v sleep) ]] || { fail NOTOOL && return; }
  say 'at 0'
  [[ $2 != mute ]] || exec >/dev/null 2>&1 8>&1
  # A terminal's shell outlives an interrupted program, and must not be taken for it.
  if [[ $- != *i* ]] && (printf x >/proc/self/comm) 2>/dev/null; then
    set -- "$1" "$2" "printf $marker$stumbled >/proc/self/comm"
    eval "$waiting"
  else
    "$BASH" -c "$waiting" "$marker$stumbled" "$1" "$2"
  fi && note released
}

linger() {
  local ticks=$((($2 + 249) / 250)) starter=() script
  local idle="echo up >&3; exec 3>&-; n=0; while [ \$n -lt $ticks ]; do sleep 0.25; n=\$((n+1)); done"
  case $1 in
    daemon) script="($idle) & exit" ;;
    stubborn) script="trap '' TERM INT HUP; $idle" ;;
    hopping) script="hop() { sleep 0.25; [ \$1 -lt $ticks ] || exit; hop \$((\$1+1)) & exit; }; echo up >&3; exec 3>&-; hop 0" ;;
    *) script=$idle ;;
  esac
  [[ $1 != session && $1 != daemon ]] || starter=(setsid)
  [[ $(
    exec 3>&1 >/dev/null 2>&1
    [[ $1 == pipes ]] || exec 8>&-
    [[ $1 != group ]] || set -m
    "${starter[@]}" "$BASH" -c "$script" "$marker" &
  ) == up ]] || fail NOTOOL
}

exit_with() {
  say '1 -'
  exit "$1"
}
