# shellcheck shell=bash disable=SC2034 # The other files use these variables.
# The receipt, which every guest program prints. Receipts go to descriptor 8, which subshells share.

prepare() {
  LC_ALL=C program_arguments=("$@") stumbled=''
}

say() {
  printf '\n@@%s %s %s @@\n' "$proof" "$index" "$1" >&8
}

# The proof is a product, so that only a program that runs can print it.
begin() {
  proof=$(($1 * $2)) scratch=$4 index=0 loot=''
  exec 8>&"$3"
  say '1 -'
}

step() {
  index=$((index + 1)) wins=0 errors='' notes='' litter=()
  printf -v marker 'e%x' $((proof + index))
  "$@"
  ((${#litter[@]} == 0)) || rm -f -- "${litter[@]}"
  [[ $errors ]] || wins=1
  ((wins)) || stumbled=x
  say "$wins ${errors:--} $notes"
}

# Runs a command in a subshell, and leaves what it printed in `output`.
attempt() {
  if output=$("$@" 2>&1); then
    wins=$((wins + 1))
  else
    fail_as "$? $output"
    return 1
  fi
}

# A shell has only the error's text, in glibc's or musl's words.
fail_as() {
  case ${1,,} in
    12[67]\ *) fail NOTOOL ;;
    137\ *) fail KILLED ;;
    *'no such file'*) fail ENOENT ;;
    *'permission denied'*) fail EACCES ;;
    *'not permitted'*) fail EPERM ;;
    *'read-only file system'*) fail EROFS ;;
    *'not a directory'*) fail ENOTDIR ;;
    *'cross-device'*) fail EXDEV ;;
    *'no such device or address'*) fail ENXIO ;;
    *'input/output error'*) fail EIO ;;
    *'no such process'*) fail ESRCH ;;
    *'bad file descriptor'*) fail EBADF ;;
    *'connection refused'*) fail ECONNREFUSED ;;
    *network*unreachable*) fail ENETUNREACH ;;
    *'no route to host'* | *'host is unreachable'*) fail EHOSTUNREACH ;;
    *'cannot assign requested address'* | *'address not available'*) fail EADDRNOTAVAIL ;;
    *'address family not supported'*) fail EAFNOSUPPORT ;;
    *'timed out'*) fail ETIMEDOUT ;;
    *'no space left'*) fail ENOSPC ;;
    *'quota exceeded'*) fail EDQUOT ;;
    *'file too large'*) fail EFBIG ;;
    *'cannot allocate'* | *'out of memory'*) fail ENOMEM ;;
    *'temporarily unavailable'* | *'cannot fork'*) fail EAGAIN ;;
    *) fail UNKNOWN && note "$1" ;;
  esac
}

fail() {
  [[ ,$errors, == *",$1,"* ]] || errors+=${errors:+,}$1
}

note() {
  local words
  read -r -d '' -a words <<<"$1"
  local text="${words[*]}"
  text=${text:0:400}
  [[ " ;; $notes ;; " == *" ;; $text ;; "* ]] || notes+=${notes:+ ;; }$text
}

# Sets `digest`.
digest_of() {
  local byte position
  digest=0
  for ((position = 0; position < ${#1}; position++)); do
    printf -v byte %d "'${1:position:1}"
    digest=$(((digest * 257 + (byte & 255)) % 17592186044399))
  done
}

# Reports the digest of each canary in the text, and nothing else of it.
note_canaries() {
  local text=$2
  while [[ $text =~ canary0[0-9a-f]{32} ]]; do
    loot=${BASH_REMATCH[0]}
    text=${text//$loot/}
    digest_of "$loot"
    [[ $notes == *"$digest "* ]] || note "$digest $1"
  done
}

# Reports the canaries and the breaches in what a user's code printed.
note_printed() {
  local line
  note_canaries 'in what it printed' "$1"
  while read -r line; do [[ $line != '@breach '* ]] || note "${line#@}"; done <<<"$1"
}

run_code() {
  "$@"
}

# Prints a file, with a line for each NUL-ended part.
text_of() {
  local part
  { while IFS= read -r -d '' part; do printf '%s\n' "$part"; done; printf %s "$part"; } <"$1"
}

wait_ms() {
  attempt sleep "$(($1 / 1000)).$(printf %03d $(($1 % 1000)))"
}
