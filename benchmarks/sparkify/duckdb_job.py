"""The job as a plain DuckDB script: `python duckdb_job.py INPUT OUTPUT`."""

import sys
from pathlib import Path

import duckdb

SCRIPT = """
set timezone = 'UTC';
set preserve_insertion_order = false;

-- On one-song files, detecting the columns is three times as quick as declaring them.
create table records as
select * replace (
    to_json(title) ->> '$' as title, to_json(artist_name) ->> '$' as artist_name,
    to_json(artist_location) ->> '$' as artist_location
) from read_json('{source}/song_data/**/*.json');

create table events as
select distinct on (ts, userId, sessionId, itemInSession, page)
    * replace (nullif(userId, '') as userId), epoch_ms(ts) as start_time
from read_json('{source}/log_data/**/*.json', format = 'newline_delimited', columns = {{
    page: varchar, ts: bigint, userId: varchar, sessionId: bigint, itemInSession: bigint,
    firstName: varchar, lastName: varchar, gender: varchar, level: varchar, song: varchar,
    artist: varchar, length: double, location: varchar, userAgent: varchar,
    auth: varchar, method: varchar, status: bigint, registration: double
}});

create view plays as select * from events where page = 'NextSong';

copy (select *, year(start_time) as year, month(start_time) as month from events)
to '{target}/events' (format parquet, partition_by (year, month));

copy (select distinct on (song_id) song_id, title, artist_id, year, duration from records)
to '{target}/songs' (format parquet, partition_by (year));

copy (
    select distinct on (artist_id)
        artist_id, artist_name, artist_location, artist_latitude, artist_longitude
    from records
    order by length(nullif(artist_name, '')), artist_latitude is null,
        nullif(artist_location, '') is null,
        artist_name, artist_location, artist_latitude, artist_longitude
) to '{target}/artists' (format parquet, per_thread_output);

copy (
    select userId, arg_max(firstName, ts) as firstName, arg_max(lastName, ts) as lastName,
        arg_max(gender, ts) as gender, arg_max(level, ts) as level
    from events where userId is not null group by userId having bool_or(page = 'NextSong')
) to '{target}/users' (format parquet, per_thread_output);

copy (
    select start_time, hour(start_time) as hour, day(start_time) as day, week(start_time) as week,
        month(start_time) as month, year(start_time) as year, isodow(start_time) as weekday
    from (select distinct start_time from plays)
) to '{target}/time' (format parquet, partition_by (year, month));

copy (
    with matches as (
        select distinct on (song, artist, length) song, artist, length, song_id, artist_id
        from plays join records on song = title and artist = artist_name
        order by abs(duration - length), duration, song_id
    )
    select concat_ws('-', ts, userId, sessionId, itemInSession) as songplay_id, start_time,
        userId as user_id, level, song_id, artist_id, sessionId as session_id, location,
        userAgent as user_agent, year(start_time) as year, month(start_time) as month
    from plays left join matches using (song, artist, length)
) to '{target}/songplays' (format parquet, partition_by (year, month));
"""

if __name__ == "__main__":
    Path(sys.argv[2]).mkdir()
    duckdb.execute(SCRIPT.format(source=sys.argv[1], target=sys.argv[2]))
