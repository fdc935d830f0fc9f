-- Append the columns of the setting extra_fields. Existing partitions read them as null.
--
-- Parameters
--   table       database and table name
--   columns     names and types, separated by commas
--
-- beeline -u URL -f add_columns.hql \
--   --hivevar table="zomato.zomato_summary" \
--   --hivevar columns="city_id int"

alter table ${table} add columns (${columns});
