-- List the 100 restaurants that changed most between two filedates, for `zomato report`.
--
-- Parameters
--   table       the summary
--   from_date   the earlier filedate, quoted
--   to_date     the later filedate, quoted
--
-- beeline -u URL -f report_changed_restaurants.hql \
--   --hivevar table="zomato.zomato_summary" \
--   --hivevar from_date="'20190610'" \
--   --hivevar to_date="'20190611'"

select
  later.restaurant_name, later.city,
  earlier.aggregate_rating as previous_rating, later.aggregate_rating as rating,
  earlier.votes as previous_votes, later.votes,
  earlier.average_cost_for_two as previous_cost, later.average_cost_for_two as cost,
  if(
    earlier.aggregate_rating > 0 and later.aggregate_rating > 0,
    round(abs(later.aggregate_rating - earlier.aggregate_rating), 2), 0
  ) as rating_distance,
  coalesce(abs(later.votes - earlier.votes), 0) as votes_distance
from ${table} earlier
join ${table} later on earlier.restaurant_id = later.restaurant_id
where earlier.p_filedate = ${from_date} and later.p_filedate = ${to_date}
  and not (
    earlier.aggregate_rating <=> later.aggregate_rating
    and earlier.votes <=> later.votes
    and earlier.average_cost_for_two <=> later.average_cost_for_two
  )
order by rating_distance desc, votes_distance desc, restaurant_name
limit 100;
