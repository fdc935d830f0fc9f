-- Add rows to the log after an insert whose outcome is unknown, skipping those already inserted.
--
-- Parameters
--   table       database and table name
--   count       the number of rows
--   rows        six values for each row
--
-- beeline -u URL -f insert_missing_log_rows.hql \
--   --hivevar table="zomato.zomato_summary_log" \
--   --hivevar count="1" \
--   --hivevar rows="'1', 'module_1', 'cmd', current_timestamp, current_timestamp, 'SUCCESS'"

insert into table ${table}
select waiting.*
from (
  select stack(${count},
${rows}
  ) as (job_id, job_step, spark_submit_command, job_start_time, job_end_time, job_status)
) waiting
where not exists (
  select 1 from ${table} logged
  where logged.job_id = waiting.job_id and logged.job_step = waiting.job_step
);
