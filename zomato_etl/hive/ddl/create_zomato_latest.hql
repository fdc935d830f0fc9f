-- Create the view with each restaurant's row of its newest filedate. It has the columns that the
-- summary has now, so the job replaces it when extra_fields adds one.
--
-- Parameters
--   view        database and view name
--   table       the summary
--
-- beeline -u URL -f create_zomato_latest.hql \
--   --hivevar view="zomato.zomato_latest" \
--   --hivevar table="zomato.zomato_summary"

create or replace view ${view} as
select summary.*
from ${table} summary
join (
  select restaurant_id, max(p_filedate) as p_filedate
  from ${table}
  group by restaurant_id
) newest
  on summary.restaurant_id = newest.restaurant_id and summary.p_filedate = newest.p_filedate;
