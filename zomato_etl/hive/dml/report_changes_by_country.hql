-- Compare two filedates by country, for `zomato report`. A rating or cost of 0 is unknown.
--
-- Parameters
--   table       the summary
--   from_date   the earlier filedate, quoted
--   to_date     the later filedate, quoted
--
-- beeline -u URL -f report_changes_by_country.hql \
--   --hivevar table="zomato.zomato_summary" \
--   --hivevar from_date="'20190610'" \
--   --hivevar to_date="'20190611'"

select
  coalesce(later.p_country_name, earlier.p_country_name) as country,
  sum(if(earlier.restaurant_id = later.restaurant_id, 1, 0)) as common_count,
  sum(if(earlier.restaurant_id is null, 1, 0)) as added_count,
  sum(if(later.restaurant_id is null, 1, 0)) as removed_count,
  sum(if(earlier.aggregate_rating > 0 and later.aggregate_rating > earlier.aggregate_rating, 1, 0))
    as rating_rise_count,
  sum(if(later.aggregate_rating > 0 and later.aggregate_rating < earlier.aggregate_rating, 1, 0))
    as rating_fall_count,
  sum(if(
    earlier.average_cost_for_two > 0 and later.average_cost_for_two > 0
      and earlier.average_cost_for_two != later.average_cost_for_two, 1, 0
  )) as cost_change_count,
  sum(coalesce(later.votes - earlier.votes, 0)) as votes_change
from (select * from ${table} where p_filedate = ${from_date}) earlier
full outer join (select * from ${table} where p_filedate = ${to_date}) later
  on earlier.restaurant_id = later.restaurant_id
group by coalesce(later.p_country_name, earlier.p_country_name);
