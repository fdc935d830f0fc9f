-- Create the view with a row for each restaurant and each cuisine that its newest row lists.
--
-- Parameters
--   view        database and view name
--   latest_view the view of create_zomato_latest.hql
--
-- beeline -u URL -f create_zomato_cuisines.hql \
--   --hivevar view="zomato.zomato_cuisines" \
--   --hivevar latest_view="zomato.zomato_latest"

create or replace view ${view} as
select distinct
  restaurant_id, restaurant_name, trim(listed.item) as cuisine, p_country_name, city,
  aggregate_rating, votes, average_cost_for_two, currency, p_filedate
from ${latest_view} latest
lateral view explode(split(latest.cuisines, ',')) listed as item
where trim(listed.item) != '';
