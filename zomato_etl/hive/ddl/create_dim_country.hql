-- Create the managed country table. It is not transactional, so that any engine can read it.
--
-- Parameters
--   table       database and table name
--
-- beeline -u URL -f create_dim_country.hql \
--   --hivevar table="zomato.dim_country"

create table if not exists ${table} (
  country_code          string    comment 'Zomato country id, unique',
  country               string    comment 'Name of the country'
)
row format serde 'org.apache.hadoop.hive.serde2.OpenCSVSerde'
with serdeproperties ('escapeChar' = '\177')
stored as textfile
tblproperties ('transactional' = 'false');
