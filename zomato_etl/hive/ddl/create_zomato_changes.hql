-- Create the view with a row for each restaurant and filedate on which its rating, votes or cost
-- differ from its previous filedate. A rating or cost of 0 is unknown, so its change is null.
--
-- Parameters
--   view        database and view name
--   table       the summary
--
-- beeline -u URL -f create_zomato_changes.hql \
--   --hivevar view="zomato.zomato_changes" \
--   --hivevar table="zomato.zomato_summary"

create or replace view ${view} as
select
  restaurant_id, restaurant_name, p_country_name, city, currency, previous_filedate, p_filedate,
  previous_rating,
  aggregate_rating,
  case
    when aggregate_rating > 0 and previous_rating > 0
    then round(aggregate_rating - previous_rating, 2)
  end as rating_change,
  previous_votes,
  votes,
  votes - previous_votes as votes_change,
  previous_cost_for_two,
  average_cost_for_two,
  case
    when average_cost_for_two > 0 and previous_cost_for_two > 0
    then average_cost_for_two - previous_cost_for_two
  end as cost_change
from (
  select
    restaurant_id, restaurant_name, p_country_name, city, currency, p_filedate,
    aggregate_rating, votes, average_cost_for_two,
    lag(p_filedate) over history as previous_filedate,
    lag(aggregate_rating) over history as previous_rating,
    lag(votes) over history as previous_votes,
    lag(average_cost_for_two) over history as previous_cost_for_two
  from ${table}
  window history as (partition by restaurant_id order by p_filedate)
) consecutive
where previous_filedate is not null
  and not (
    aggregate_rating <=> previous_rating
    and votes <=> previous_votes
    and average_cost_for_two <=> previous_cost_for_two
  );
