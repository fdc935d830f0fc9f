-- Create the raw table over module 1's CSV files, which are stored without their header.
-- Hive's CSV reader types every column as string. Its escape character is set to DEL, which
-- module 1 never writes, so that a backslash is ordinary text.
--
-- Parameters
--   table       database and table name
--   location    its directory, quoted
--
-- beeline -u URL -f create_zomato.hql \
--   --hivevar table="zomato.zomato" \
--   --hivevar location="'/user/etl/zomato_etl_etl/zomato_ext/zomato'"

create external table if not exists ${table} (
  restaurant_id         string    comment 'Zomato id of the restaurant',
  restaurant_name       string    comment 'Name',
  country_code          string    comment 'Key of dim_country',
  city                  string    comment 'City',
  address               string    comment 'Street address on one line',
  locality              string    comment 'Neighbourhood',
  locality_verbose      string    comment 'Neighbourhood and city',
  longitude             string    comment 'Degrees east',
  latitude              string    comment 'Degrees north',
  cuisines              string    comment 'Comma-separated list',
  average_cost_for_two  string    comment 'In the local currency',
  currency              string    comment 'Symbol or code',
  has_table_booking     string    comment '1 or 0',
  has_online_delivery   string    comment '1 or 0',
  is_delivering_now     string    comment '1 or 0',
  switch_to_order_menu  string    comment '1 or 0',
  price_range           string    comment '1 (cheap) to 4',
  aggregate_rating      string    comment '0 to 5, where 0 is unrated',
  rating_text           string    comment 'The rating in words, in any language',
  votes                 string    comment 'Number of ratings'
)
partitioned by (filedate string comment 'Day of the delivery, yyyymmdd')
row format serde 'org.apache.hadoop.hive.serde2.OpenCSVSerde'
with serdeproperties ('escapeChar' = '\177')
stored as textfile
location ${location};
