-- Count restaurants by city and cuisine for `zomato report`. A rating of 0 is unknown.
--
-- Parameters
--   view        the view of create_zomato_cuisines.hql
--
-- beeline -u URL -f report_cuisines.hql --hivevar view="zomato.zomato_cuisines"

select
  p_country_name, city, cuisine,
  count(*) as restaurant_count,
  sum(if(aggregate_rating > 0, 1, 0)) as rated_count,
  sum(if(aggregate_rating > 0, aggregate_rating, 0)) as rating_sum
from ${view}
group by p_country_name, city, cuisine;
