-- Create the summary: one row for each restaurant and filedate.
--
-- Parameters
--   table       database and table name
--   location    its directory, quoted
--
-- beeline -u URL -f create_zomato_summary.hql \
--   --hivevar table="zomato.zomato_summary" \
--   --hivevar location="'/user/etl/zomato_etl_etl/zomato_summary'"

create external table if not exists ${table} (
  restaurant_id         bigint    comment 'Zomato id of the restaurant',
  restaurant_name       string    comment 'Name',
  country_code          int       comment 'Key of dim_country',
  city                  string    comment 'City',
  address               string    comment 'Street address on one line',
  locality              string    comment 'Neighbourhood',
  locality_verbose      string    comment 'Neighbourhood and city',
  longitude             double    comment 'Degrees east',
  latitude              double    comment 'Degrees north',
  cuisines              string    comment 'Comma-separated list',
  average_cost_for_two  bigint    comment 'In the local currency',
  currency              string    comment 'Symbol or code',
  has_table_booking     int       comment '1 or 0',
  has_online_delivery   int       comment '1 or 0',
  is_delivering_now     int       comment '1 or 0',
  switch_to_order_menu  int       comment '1 or 0',
  price_range           int       comment '1 (cheap) to 4',
  aggregate_rating      double    comment '0 to 5, where 0 is unrated',
  rating_text           string    comment 'The rating in words, in any language',
  votes                 int       comment 'Number of ratings',
  m_rating_colour       string    comment 'Red, Amber, Light Green, Green, Gold or NA',
  m_cuisines            string    comment 'Indian or World Cuisines',
  create_datetime       timestamp comment 'When the row was loaded',
  user_id               string    comment 'Who loaded it'
)
partitioned by (
  p_filedate            string    comment 'Day of the delivery, yyyymmdd',
  p_country_name        string    comment 'From dim_country, or NA'
)
stored as orc
location ${location}
tblproperties ('orc.compress' = 'SNAPPY');
