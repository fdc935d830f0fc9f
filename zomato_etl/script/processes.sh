# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # the wrapper shares its variables with this file
# How the wrapper runs programs: each child has a timeout and exits when the wrapper does.

child_pid="" beeline_pid="" beeline_fd="" tee_pids=() log_path=""
exec {stdout_fd}>&1 # the stdout of Python commands, whose descriptor 1 starts as the reply pipe

# read_reply sets these variables, and `overrides`.
modules=() submit_command=() beeline_command=() archive_paths=() environment=()
error_message="" log_script=""
step_timeout_seconds=300 hive_timeout_seconds=300 log_retention_days=7

# Print the given level and message in the format of the Python commands.
log_message() {
  printf '%(%Y-%m-%d %H:%M:%S)T %s %s\n' -1 "$1" "$2"
}

# Exit if Python or a system tool is missing.
check_tools() {
  local tool
  [[ -x $python ]] ||
    exit_with_usage_error "no Python at $python: run 'make setup' or set ZOMATO_PYTHON"
  for tool in flock setpriv timeout; do
    command -v "$tool" >/dev/null ||
      exit_with_usage_error "no $tool: install util-linux and coreutils"
  done
}

# Copy stdin to the log file and to stdout, ignoring signals and a closed terminal.
copy_to_log() {
  trap '' HUP INT TERM
  exec tee -p -a -- "$log_path"
}

# Copy all further output to the given log file.
capture_log() {
  error_message="cannot write to $1"
  : >>"$1" || return
  log_path=$1
  exec 2> >(copy_to_log >&2)
  tee_pids+=($!)
  exec > >(copy_to_log)
  tee_pids+=($!)
  exec {stdout_fd}>&- {stdout_fd}>&1
  trap 'exec >&- 2>&- {stdout_fd}>&-; wait "${tee_pids[@]}"' EXIT
}

# Replace this process by the given command, limited to the given number of seconds.
exec_with_timeout() {
  exec setpriv --pdeathsig TERM timeout --foreground -k 5 "$1" env "${environment[@]}" "${@:2}"
}

# Wait for child_pid, and set error_message if it failed. The arguments are its name and timeout.
wait_for_child() {
  wait "$child_pid"
  local exit_code=$?
  child_pid=""
  if ((exit_code == 124)); then
    error_message="$1 timed out after $2 s (see step_timeout_seconds and hive_timeout_seconds)"
  elif ((exit_code)) && [[ -z $error_message ]]; then
    error_message="$1 exited with status $exit_code"
  fi
  return "$exit_code"
}

# Assign the NUL-terminated key=value records on stdin to their variables.
read_reply() {
  local record value reply_overrides=()
  error_message="" log_script="" submit_command=() beeline_command=() archive_paths=()
  while IFS= read -r -d '' record; do
    value=${record#*=}
    case ${record%%=*} in
      error) error_message=$value ;;
      module) modules+=("$value") ;;
      override) reply_overrides+=("$value") ;;
      variable) environment+=("$value") ;;
      submit_argument) submit_command+=("$value") ;;
      beeline_argument) beeline_command+=("$value") ;;
      archive_path) archive_paths+=("$value") ;;
      log_script) log_script=$value ;;
      step_timeout_seconds) step_timeout_seconds=$value ;;
      hive_timeout_seconds) hive_timeout_seconds=$value ;;
      log_retention_days) log_retention_days=$value ;;
    esac
  done
  ((${#reply_overrides[@]} == 0)) || overrides=("${reply_overrides[@]}")
}

# Run a command of app/wrapper_commands.py and read its reply, which is a pipe so that it also
# works on a full disk. The command runs in the background, so a signal is handled at once.
call_python() {
  local reply_fd timeout_seconds=$step_timeout_seconds
  exec {reply_fd}< <(exec_with_timeout "$timeout_seconds" \
    "$python" -P -m zomato_etl.app.wrapper_commands --workspace="$workspace" \
    --log-path="$log_path" "${overrides[@]/#/--set=}" "${python_options[@]}" "$@" \
    3>&1 1>&"$stdout_fd" </dev/null)
  child_pid=$!
  read_reply <&"$reply_fd"
  exec {reply_fd}<&-
  wait_for_child "${*:1:2}" "$timeout_seconds"
}

# Run spark-submit or beeline with the given timeout. Its output goes only to the log file.
run_external_command() {
  error_message=""
  log_message INFO "Running: ${*:2}" >>"${log_path:-/dev/null}"
  exec_with_timeout "$@" >>"${log_path:-/dev/null}" 2>&1 </dev/null &
  child_pid=$!
  wait_for_child "the command" "$1"
}

# Run the given beeline command. That of Hive 4 exits with 0 if it cannot connect, so its output
# is searched for an error too.
run_beeline() {
  local output_path=$state_directory/beeline.log exit_code error_line
  rm -f -- "$output_path"
  log_path=$output_path run_external_command "$hive_timeout_seconds" "$@"
  exit_code=$?
  cat -- "$output_path" >>"${log_path:-/dev/null}"
  if error_line=$(grep -a -m 1 '^Error: ' -- "$output_path"); then
    error_message="beeline: ${error_line#Error: }"
    return 1
  fi
  return "$exit_code"
}

# Start the given beeline command, which connects and then reads its script from descriptor 3.
start_beeline_early() {
  log_message INFO "Running: $*" >>"$log_path"
  exec {beeline_fd}> >(exec_with_timeout 0 "$@" 3<&0 </dev/null >>"$log_path" 2>&1)
  beeline_pid=$!
}

# Send the given script to the beeline process that start_beeline_early started, and wait for it.
finish_early_beeline() {
  error_message="beeline did not read its script"
  timeout "$hive_timeout_seconds" cat -- "$1" 1>&"$beeline_fd" || return
  exec {beeline_fd}>&-
  exec_with_timeout "$hive_timeout_seconds" tail --pid="$beeline_pid" -s 0.02 -f /dev/null &
  child_pid=$! error_message=""
  wait_for_child beeline "$hive_timeout_seconds" || return
  child_pid=$beeline_pid beeline_pid=""
  wait_for_child beeline "$hive_timeout_seconds"
}

# Terminate the running children, if there are any.
stop_children() {
  local pid
  for pid in $child_pid $beeline_pid; do
    kill -TERM "$pid" 2>/dev/null
    wait "$pid"
  done
  child_pid="" beeline_pid=""
}
