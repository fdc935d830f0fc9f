-- Create the database. Managed tables go under its location.
--
-- Parameters
--   database    its name
--   location    its directory, quoted
--
-- beeline -u URL -f create_database.hql \
--   --hivevar database="zomato" \
--   --hivevar location="'/user/etl/zomato_etl_etl/zomato_ext'"

create database if not exists ${database} location ${location};
