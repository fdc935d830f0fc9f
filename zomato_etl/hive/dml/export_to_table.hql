-- Write a query's result as Parquet files, for `zomato export` on Apache Hive. The table ends with
-- the session; the caller deletes its files.
--
-- Parameters
--   table       an unused table name
--   location    an unused directory, quoted
--   query       the query
--
-- beeline -u URL -f export_to_table.hql \
--   --hivevar table="export_1" \
--   --hivevar location="'/user/etl/zomato_etl_etl/exports/export_1'" \
--   --hivevar query="select * from zomato.zomato_latest"

create temporary external table ${table}
stored as parquet
location ${location}
as
${query};
