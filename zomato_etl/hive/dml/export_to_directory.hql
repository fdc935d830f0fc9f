-- Write a query's result as Parquet files, for `zomato export` on the embedded server (Spark SQL).
-- The files are read once and deleted, so everything that makes them smaller is turned off.
--
-- Parameters
--   location    the directory, quoted
--   query       the query
--
-- beeline -u URL -f export_to_directory.hql \
--   --hivevar location="'file:/tmp/result'" \
--   --hivevar query="select * from zomato.zomato_latest"

insert overwrite directory ${location}
using parquet options (
  'compression' = 'none',
  'parquet.enable.dictionary' = 'false',
  'parquet.column.statistics.enabled' = 'false',
  'parquet.size.statistics.enabled' = 'false',
  'parquet.page.write-checksum.enabled' = 'false'
)
${query};
