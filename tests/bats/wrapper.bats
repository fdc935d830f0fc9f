#!/usr/bin/env bats
# The wrapper's own work: options, the lock, the log and the purge. No JVM starts here.

setup() {
  workspace="$BATS_TEST_TMPDIR/my shop"
  "$BATS_TEST_DIRNAME/../../.venv/bin/zomato" init "$workspace" >/dev/null
  etl_directory=$workspace/zomato_etl
  wrapper=$etl_directory/script/zomato_wrapper.sh
  export ZOMATO_SETTLE_SECONDS=0
  cd / || return
}

@test "help shows an example, and version a number" {
  run "$wrapper" --help
  [[ $status == 0 && $output == *"zomato_wrapper.sh -m all"* ]]
  run "$wrapper" --version
  [[ $output =~ ^zomato\ [0-9]+\. ]]
}

@test "an invalid command line exits 2 with one line" {
  run "$wrapper"
  [[ $status == 2 && $output == "error: -m must be all, 1, 2 or 3 (see --help)" ]]
  run "$wrapper" -m all --fast
  [[ $status == 2 && $output == "error: unknown option --fast (see --help)" ]]
  run "$wrapper" -m 3 --country
  [[ $status == 2 && $output == "error: --country needs a value (see --help)" ]]
}

@test "an invalid setting exits 2 and does not block the next run" {
  run "$wrapper" -m all --from 20190611 --to 20190609
  [[ $status == 2 && $output == "error: --from 20190611 is after --to 20190609" ]]
  "$wrapper" -m all
}

@test "a value is never run as a command" {
  run "$wrapper" -m 3 --country "\$(touch '$workspace/ran')"
  [[ $status == 2 && ! -e $workspace/ran ]]
}

@test "a run with nothing new logs that and needs no Java" {
  run env -i PATH=/usr/bin:/bin JAVA_HOME=/nowhere "$wrapper" -m all
  [[ $status == 0 && $output == *"Nothing new"* ]]
  grep -q "Nothing new" "$etl_directory/logs/log_$(date +%d%m%Y)"_[0-2][0-9][0-5][0-9].log
}

@test "missing Java gives one line that names what to install" {
  cp "$workspace/zomato_raw_files/file1.json" "$etl_directory/source/json/"
  JAVA_HOME=/nowhere run "$wrapper" -m all
  [[ $status == 2 && ${#lines[@]} == 1 && $output == *"install Java 25"* ]]
  "$wrapper" -m 1
}

@test "a flag overrides the properties, through a link from any directory" {
  cp "$workspace/zomato_raw_files/file2.json" "$etl_directory/source/json/"
  ln -s "$wrapper" "$BATS_TEST_TMPDIR/link"
  "$BATS_TEST_TMPDIR/link" -m 1 --base-date 2020-02-28
  [[ -s $etl_directory/source/csv/zomato_20200229.csv && -s $etl_directory/source/json/file2.json ]]
}

@test "a held lock exits 3, and a released one is not stale" {
  "$wrapper" -m all
  run flock "$workspace/.zomato/wrapper.lock" "$wrapper" -m all
  [[ $status == 3 && $output == *"another run is active"* ]]
  "$wrapper" -m all
}

@test "after a failure it exits 4 until resumed" {
  echo '[{' >"$etl_directory/source/json/file1.json"
  run "$wrapper" -m 1
  [[ $status == 1 ]]
  run "$wrapper" -m 1
  [[ $status == 4 && $output == *"-m all --resume"* ]]
  cp "$workspace/zomato_raw_files/file1.json" "$etl_directory/source/json/"
  "$wrapper" -m 1 --resume
  "$wrapper" -m 1
}

@test "the purge deletes logs older than seven days and nothing else" {
  touch -d '169 hours ago' "$etl_directory/logs/log_old.log" "$etl_directory/logs/notes.txt"
  touch -d '167 hours ago' "$etl_directory/logs/log_recent.log"
  "$wrapper" -m all
  [[ ! -e $etl_directory/logs/log_old.log ]]
  [[ -e $etl_directory/logs/log_recent.log && -e $etl_directory/logs/notes.txt ]]
}

@test "--config selects another settings file" {
  cp "$workspace/zomato_raw_files/file1.json" "$etl_directory/source/json/"
  echo base_date=20200101 >"$workspace/other.properties"
  "$wrapper" -m 1 --config "$workspace/other.properties"
  [[ -s $etl_directory/source/csv/zomato_20200101.csv ]]
}
