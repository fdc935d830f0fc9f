-- Create the country table on a Hive with hive.strict.managed.tables, which rejects the managed
-- table of create_dim_country.hql. As with a managed table, dropping it deletes its file.
--
-- Parameters
--   table       database and table name
--   location    its directory, quoted
--
-- beeline -u URL -f create_dim_country_external.hql \
--   --hivevar table="zomato.dim_country" \
--   --hivevar location="'/user/etl/zomato_etl_etl/zomato_ext/dim_country'"

create external table if not exists ${table} (
  country_code          string    comment 'Zomato country id, unique',
  country               string    comment 'Name of the country'
)
row format serde 'org.apache.hadoop.hive.serde2.OpenCSVSerde'
with serdeproperties ('escapeChar' = '\177')
stored as textfile
location ${location}
tblproperties ('external.table.purge' = 'true');
