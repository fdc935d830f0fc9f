#!/usr/bin/env bats
# The order and the arguments of spark-submit, beeline and the archive move, with fake programs.

setup() {
  workspace="$BATS_TEST_TMPDIR/my shop"
  "$BATS_TEST_DIRNAME/../../.venv/bin/zomato" init "$workspace" >/dev/null
  etl_directory=$workspace/zomato_etl
  wrapper=$etl_directory/script/zomato_wrapper.sh
  cp "$workspace/zomato_raw_files/file5.json" "$etl_directory/source/json/"
  export CALL_LOG=$BATS_TEST_TMPDIR/calls ZOMATO_SETTLE_SECONDS=0
  export ZOMATO_HIVE_URL=jdbc:hive2://127.0.0.1:1/ ZOMATO_HIVE_USER=etl
  export ZOMATO_BEELINE=$BATS_TEST_DIRNAME/fake_beeline
  export ZOMATO_SPARK_SUBMIT=$BATS_TEST_DIRNAME/fake_spark_submit
}

@test "the raw table, spark-submit, the summary's partitions and the log follow in that order" {
  "$wrapper" -m all --set 'spark.app.tag=a b'
  run grep -oE '^(alter table|insert into table) \S+|^spark-submit' "$CALL_LOG"
  [[ ${lines[0]} == *.?zomato? && ${lines[1]} == spark-submit ]]
  [[ ${lines[2]} == *.?zomato_summary? && ${lines[3]} == 'insert '*_log? && ${#lines[@]} == 4 ]]
  grep -qF '<--conf> <spark.app.tag=a b>' "$CALL_LOG"
  grep -qF '<-u> <jdbc:hive2://127.0.0.1:1/> <-n> <etl>' "$CALL_LOG"
}

@test "published input is archived and the result is written as JSON" {
  "$wrapper" -m all --json "$workspace/result.json"
  cmp "$etl_directory/archive/file5.json" "$workspace/zomato_raw_files/file5.json"
  [[ ! -e $etl_directory/source/json/file5.json ]]
  run tr -d ' \n' <"$workspace/result.json"
  [[ $output == '{"status":"success"'*'"filedates":["20190613"]'* ]]
}

@test "a full run starts Python six times" {
  export REAL_PYTHON=$BATS_TEST_DIRNAME/../../.venv/bin/python ZOMATO_PYTHON=$workspace/python
  # shellcheck disable=SC2016  # the fake expands these variables
  printf '%s\n' '#!/bin/sh' 'echo python >>"$CALL_LOG"' 'exec "$REAL_PYTHON" "$@"' >"$ZOMATO_PYTHON"
  chmod +x "$ZOMATO_PYTHON"
  "$wrapper" -m all
  [[ $(grep -cx python "$CALL_LOG") == 6 ]]
}

@test "a failure of spark-submit is logged and leaves the input" {
  SPARK_EXIT_CODE=7 run "$wrapper" -m all --json "$workspace/result.json"
  [[ $status == 1 && $output == *"module 3 failed"*"exited with status 7"* ]]
  [[ -e $etl_directory/source/json/file5.json && ! -e $etl_directory/archive/file5.json ]]
  grep -q "'module_3_load_summary'.*'FAILED'" "$CALL_LOG"
  grep -q '"status": "failed"' "$workspace/result.json"
}

@test "a failed log insert is a warning, and the next run repeats it" {
  FAILING_STATEMENT='insert into' run "$wrapper" -m all
  [[ $status == 0 && $output == *"The log table was not updated"* ]]
  rm "$CALL_LOG"
  "$wrapper" -m all
  grep -q "where not exists" "$CALL_LOG"
  [[ $(grep -c "'SUCCESS'" "$CALL_LOG") == 3 ]]
}

@test "an error of beeline fails the module, even if beeline exits with 0" {
  FAILING_STATEMENT='create' FAILURE_EXIT_CODE=0 run "$wrapper" -m all
  [[ $status == 1 && $output == *"module 2 failed"* && -e $etl_directory/source/json/file5.json ]]
}

@test "a failed log insert stays pending, even if beeline exits with 0" {
  FAILING_STATEMENT='insert into' FAILURE_EXIT_CODE=0 run "$wrapper" -m all
  [[ $status == 0 && $output == *"The log table was not updated"* ]]
}
