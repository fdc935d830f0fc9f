-- Count restaurants by city and rating for `zomato report`. A rating or cost of 0 is unknown.
--
-- Parameters
--   view        the view of create_zomato_latest.hql
--
-- beeline -u URL -f report_restaurants.hql --hivevar view="zomato.zomato_latest"

select
  p_country_name, city, currency, m_rating_colour, m_cuisines,
  count(*) as restaurant_count,
  sum(if(aggregate_rating > 0, 1, 0)) as rated_count,
  sum(if(aggregate_rating > 0, aggregate_rating, 0)) as rating_sum,
  sum(if(average_cost_for_two > 0, 1, 0)) as priced_count,
  sum(if(average_cost_for_two > 0, cast(average_cost_for_two as double), 0)) as cost_sum
from ${view}
group by p_country_name, city, currency, m_rating_colour, m_cuisines;
