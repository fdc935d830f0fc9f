"""The baseline backfill: one client, and for each day one job that replaces its partition.

The emulator has no partition decorators, so a merge replaces the day.
"""

import sys
from datetime import date, timedelta

from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

CREATE = """
create table if not exists {table} (day date, brand_id string, amount_sum int64, cnt int64)
partition by day
"""
REPLACE_DAY = """
merge {table} as t
using (
  select date(_PARTITIONTIME) as day, brand_id, sum(amount) as amount_sum, count(*) as cnt
  from barbeque.sales
  where _PARTITIONTIME = timestamp '{day}'
  group by 1, 2
) as s
on false
when not matched by source and t.day = date '{day}' then delete
when not matched then insert row
"""


def main(endpoint: str, table: str, start: str, end: str) -> None:
    """Summarise each day from `start` up to `end`."""
    client = bigquery.Client(
        "local", AnonymousCredentials(), client_options={"api_endpoint": endpoint}
    )
    client.query_and_wait(CREATE.format(table=table))
    day = date.fromisoformat(start)
    while day < date.fromisoformat(end):
        client.query_and_wait(REPLACE_DAY.format(table=table, day=day))
        day += timedelta(days=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
