#!/usr/bin/env bash
# The Zomato job: JSON to CSV (module 1), CSV to Hive (2), Hive to the ORC summary (3).
# This script owns the module order, the lock, signals, timeouts, the log, spark-submit, beeline,
# the archive move and the purge. All that reads data is a command in app/wrapper_commands.py:
#
#   begin-run, run-module 1, run-module 2, run-module 3, spark-submit, register-summary,
#   the archive move, beeline, finish-run
# shellcheck disable=SC2119,SC2120  # only the trap passes an argument to exit_with_failure
set -uo pipefail

script_directory=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")
# shellcheck source=zomato_etl/script/options.sh
source "$script_directory/options.sh"
# shellcheck source=zomato_etl/script/processes.sh
source "$script_directory/processes.sh"

export LC_ALL=C.UTF-8 # cron's locale would corrupt accents in paths and country names
workspace=$(readlink -f -- "${ZOMATO_WORKSPACE:-$script_directory/../..}")
python=${ZOMATO_PYTHON:-$(readlink -f -- "$script_directory/../..")/.venv/bin/python}
etl_directory=$workspace/zomato_etl
state_directory=$workspace/.zomato
lock_fd="" client_lock_fd="" log_insert_options=()

# Acquire the run lock, and the shared lock that keeps the embedded server running.
acquire_locks() {
  error_message="cannot write to $state_directory"
  (umask 077 && mkdir -p -- "$state_directory/warehouse") || return 1
  exec {lock_fd}>>"$state_directory/wrapper.lock" || return 1
  error_message="another run is active"
  flock -w 1 "$lock_fd" || return 3 # the timeout covers a concurrent `zomato status`
  exec {client_lock_fd}>>"$state_directory/warehouse/users.lock" && flock -s "$client_lock_fd"
}

# Let the embedded server exit.
release_client_lock() {
  [[ -z $client_lock_fd ]] || exec {client_lock_fd}>&-
  client_lock_fd=""
}

# Run the given module. If Python replies with a spark-submit command, run that as well.
run_module() {
  call_python run-module "$1" || return
  ((${#submit_command[@]})) || return 0
  ((${#beeline_command[@]} == 0)) || start_beeline_early "${beeline_command[@]}"
  run_external_command "$step_timeout_seconds" "${submit_command[@]}" || return
  call_python register-summary
}

# Move the snapshots of the published inputs to the archive. archive_paths has pairs of paths.
archive_inputs() {
  local index
  for ((index = 0; index < ${#archive_paths[@]}; index += 2)); do
    error_message=$(mv -fT -- "${archive_paths[@]:index:2}" 2>&1) || return 1
  done
  ((index == 0)) || log_message INFO "Files archived: $((index / 2))."
}

# Insert the pending rows into the log table with beeline. After a failure they stay pending.
insert_log_rows() {
  [[ -n $log_script ]] || return 0
  if [[ -n $beeline_pid ]]; then
    finish_early_beeline "$log_script"
  else
    run_beeline "${beeline_command[@]}"
  fi && log_insert_options=(--logged) && return
  log_message WARNING \
    "The log table was not updated ($error_message); the next run will insert these rows." >&2
}

# Delete the logs that are older than log_retention_days, to the minute.
purge_logs() {
  find "$etl_directory/logs/" -maxdepth 1 -type f -name 'log_*.log' \
    -mmin "+$((log_retention_days * 24 * 60))" -delete
}

# Record and report error_message, then exit with 1. The arguments are options of fail-run.
exit_with_failure() {
  trap '' HUP INT TERM
  local message=$error_message
  stop_children
  log_insert_options=()
  call_python fail-run "$@" -- "$message" || log_message ERROR "$message" >&2
  insert_log_rows
  release_client_lock
  call_python release-backend "${log_insert_options[@]}"
  exit 1
}

# Report error_message and exit with the given code, before any work has started.
exit_before_start() {
  local exit_code=$1 message=$error_message
  if ((exit_code == 2)) || [[ $operation != load ]]; then
    printf 'error: %s\n' "$message" >&2
  fi
  call_python report-refusal --exit-code "$exit_code" -- "$message" ||
    log_message ERROR "$message" >&2
  exit "$exit_code"
}

# Run the job.
main() {
  local module exit_code
  parse_options "$@"
  check_tools

  if [[ $mode == dry_run ]]; then
    call_python print-plan "$module_selection" && exit
    exit_code=$?
    printf 'error: %s\n' "$error_message" >&2
    exit "$exit_code"
  elif [[ $mode == send_log ]]; then
    acquire_locks && call_python prepare-log-insert && insert_log_rows &&
      call_python release-backend "${log_insert_options[@]}"
    exit
  fi

  mkdir -p -- "$etl_directory"/{source/json,source/csv,archive,logs}
  capture_log "$etl_directory/logs/log_$(date +%d%m%Y_%H%M).log" || exit_before_start 1
  acquire_locks || exit_before_start $?
  [[ ! -f $result_path || -L $result_path ]] || rm -f -- "$result_path"
  trap 'error_message="the run was stopped by a signal"; exit_with_failure --skip-log-insert' \
    HUP INT TERM
  call_python begin-run "$module_selection"
  exit_code=$?
  ((exit_code != 2 && exit_code != 4)) || exit_before_start "$exit_code"
  ((exit_code == 0)) || exit_with_failure
  purge_logs

  for module in "${modules[@]}"; do
    run_module "$module" || exit_with_failure
  done
  archive_inputs || exit_with_failure
  insert_log_rows
  stop_children
  release_client_lock
  call_python finish-run "${log_insert_options[@]}" || exit_with_failure
}

main "$@"
