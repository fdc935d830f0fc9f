-- Register partitions whose directories already exist.
--
-- Parameters
--   table       database and table name
--   partitions  partition clauses, with spaces between
--
-- beeline -u URL -f add_partitions.hql \
--   --hivevar table="zomato.zomato" \
--   --hivevar partitions="partition (filedate = '20190609')"

alter table ${table} add if not exists
${partitions};
