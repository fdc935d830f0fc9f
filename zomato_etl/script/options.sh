# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # the wrapper shares its variables with this file
# The wrapper's command line. Options that are settings become key=value elements of `overrides`.

module_selection="" mode=run operation=load result_path="" overrides=() python_options=()

# Print the help.
print_usage() {
  cat <<'TEXT'
Usage: zomato_wrapper.sh -m all|1|2|3 [OPTIONS]

  Load restaurant JSON from source/json into the Hive tables.
  Module 1 converts JSON to CSV, 2 loads Hive, and 3 loads the ORC summary.

Options:
  -m, --module M        all, 1, 2 or 3.
  --resume              Continue after a failed run.
  --dry-run             Show what would happen and write nothing.
  --accept-check NAME   Treat a failure of this check as a warning, for this run.
  --json FILE           Write the result to FILE: status, filedates, counts and checks.
  --send-log            Only insert the rows that are waiting for the log table.
  --version             Show the version and exit.
  -h, --help            Show this message and exit.

Which partitions module 3 loads (by default, those with new data):
  --filedate D          One filedate, as 20190609 or 2019-06-09.
  --from D --to D       A range of filedates, both ends included.
  --country NAME        One country; other partitions are not changed.
  --historical          Everything.

Settings, which override script/zomato.properties:
  --database NAME  --raw-table NAME  --country-table NAME  --summary-table NAME
  --log-table NAME  --hdfs-root URI  --country-file PATH  --base-date D
  --config FILE         Read this file instead of script/zomato.properties.
  --set KEY=VALUE       Any other, such as --set spark.driver.memory=4g.

Exit codes: 0 done, 1 failed, 2 usage or settings, 3 another run is active,
4 the previous run failed.

Examples:
  ./script/zomato_wrapper.sh -m all
  ./script/zomato_wrapper.sh -m 3 --filedate 20190609 --country India
TEXT
}

# Print the given message and exit with 2.
exit_with_usage_error() {
  printf 'error: %s (see --help)\n' "$1" >&2
  exit 2
}

# Append the given key=value to overrides.
add_override() {
  [[ $1 != *$'\n'* ]] || exit_with_usage_error "a setting cannot contain a line break"
  overrides+=("$1")
}

# Apply the given option and value. `zomato rollback`, `withdraw` and `rebuild` pass --operation.
apply_option() {
  local name=${1#--} value=$2
  case $1 in
    -m | --module) module_selection=${value,,} ;;
    --set | --conf) add_override "$value" ;;
    --from | --to) add_override "${name}_date=$value" ;;
    --country-file) add_override "country_file=$(realpath -m -- "$value")" ;;
    --filedate | --country | --database | --raw-table | --country-table | --summary-table | \
      --log-table | --hdfs-root | --base-date | --accept-check)
      add_override "${name//-/_}=$value"
      ;;
    --config) ZOMATO_CONFIG=$(realpath -m -- "$value") && export ZOMATO_CONFIG ;;
    --json) result_path=$value python_options+=("--result-path=$value") ;;
    --operation) operation=$value python_options+=("$1=$value") ;;
    --withdraw-filedate | --withdraw-file) python_options+=("$1=$value") ;;
    *) exit_with_usage_error "unknown option $1" ;;
  esac
  [[ -n $value ]] || exit_with_usage_error "$1 needs a value"
}

# Set the variables at the top of this file from the arguments.
parse_options() {
  while (($#)); do
    case $1 in
      -h | --help) print_usage && exit ;;
      --version) exec "$python" -P -c 'import etl_common as e; print("zomato", e.__version__)' ;;
      --resume) python_options+=(--resume) ;;
      --dry-run) mode=dry_run ;;
      --send-log) mode=send_log module_selection=all ;;
      --historical) add_override historical=true ;;
      --*=*) apply_option "${1%%=*}" "${1#*=}" ;;
      -m?*) apply_option -m "${1#-m}" ;;
      *) apply_option "$1" "${2:-}" && shift ;;
    esac
    shift
  done
  [[ $module_selection =~ ^(all|1|2|3)$ ]] || exit_with_usage_error "-m must be all, 1, 2 or 3"
}
