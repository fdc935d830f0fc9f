-- Create the log: one row for each module of each run.
--
-- Parameters
--   table       database and table name
--   location    its directory, quoted
--
-- beeline -u URL -f create_zomato_summary_log.hql \
--   --hivevar table="zomato.zomato_summary_log" \
--   --hivevar location="'/user/etl/zomato_etl_etl/log'"

create external table if not exists ${table} (
  job_id                string    comment 'Start time and number of the run',
  job_step              string    comment 'The module',
  spark_submit_command  string    comment 'The command that ran it',
  job_start_time        timestamp comment 'Local time',
  job_end_time          timestamp comment 'Local time',
  job_status            string    comment 'SUCCESS or FAILED'
)
stored as orc
location ${location}
tblproperties ('orc.compress' = 'SNAPPY');
