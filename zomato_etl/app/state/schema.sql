-- Format 2 of .zomato/ledger.db. A blob column contains JSON.

-- A dataset is one raw table with its input history. `revision` counts changes of the manifest.
create table datasets (
  dataset_id text primary key,
  revision integer not null,
  extra_columns blob not null
) strict;

-- One row for each version of each input file.
create table deliveries (
  dataset_id text not null,
  id integer not null,
  name text not null,
  series text not null,
  filedate text not null,
  status text not null check (status in ('received', 'accepted', 'duplicate')),
  content_hash text not null,
  size integer not null,
  modified_ns integer not null,
  is_in_source integer not null,
  is_published integer not null,
  error_message text not null,
  csv_name text not null,
  csv_digest text not null,
  csv_size integer not null,
  extra_column_count integer not null,
  counts blob not null,
  country_codes blob not null,
  present_counts blob not null,
  unknown_keys blob not null,
  archive_name text not null,
  load_change_id integer,
  withdrawal_change_id integer,
  primary key (dataset_id, id)
) strict;

-- The units of `zomato rollback`.
create table changes (
  dataset_id text not null,
  id integer not null,
  kind text not null check (kind in ('load', 'withdrawal', 'migration')),
  status text not null check (status in ('applied', 'undoing', 'undone')),
  job_id text not null,
  created_at real not null,
  primary key (dataset_id, id)
) strict;

-- The CSV files of the raw table. A row is inserted before its file is written.
create table raw_files (
  dataset_id text not null,
  filedate text not null,
  csv_name text not null,
  status text not null check (status in ('writing', 'stored', 'expired')),
  input_name text not null,
  csv_digest text not null,
  size integer not null,
  extra_column_count integer not null,
  row_count integer not null,
  rejected_count integer not null,
  country_codes blob not null,
  primary key (dataset_id, filedate, csv_name)
) strict;

-- The Hive tables whose location and columns have been verified.
create table hive_tables (
  table_key text primary key,
  extra_column_count integer not null
) strict;

-- The partitions that the raw table may have. Those with `is_registered` certainly exist.
create table raw_partitions (
  table_key text not null,
  filedate text not null,
  is_registered integer not null,
  primary key (table_key, filedate)
) strict;

-- The filedates that the summary may have, with the fingerprint of their sources.
create table summary_partitions (
  dataset_id text not null,
  table_key text not null,
  filedate text not null,
  fingerprint text not null,
  is_complete integer not null,
  primary key (dataset_id, table_key, filedate)
) strict;

create table summary_counts (
  table_key text not null,
  filedate text not null,
  country text not null,
  colour text not null,
  cuisine_group text not null,
  row_count integer not null,
  primary key (table_key, filedate, country, colour, cuisine_group)
) strict;

create table countries (
  table_key text not null,
  code integer not null,
  name text not null,
  primary key (table_key, code)
) strict;

-- `dataset_id` is null for the runs of format 1, which belong to every dataset.
create table runs (
  id integer primary key,
  dataset_id text,
  operation text not null check (operation in ('load', 'rollback', 'withdraw', 'rebuild')),
  modules blob not null,
  overrides blob not null,
  log_path text not null,
  started_at real not null,
  ended_at real,
  status text not null check (status in ('RUNNING', 'SUCCESS', 'FAILED')),
  error_message text not null,
  statistics blob not null,
  counts blob,
  filedates blob not null,
  checks blob not null
) strict;

-- The rows of the Hive log table. `log_status` is `sending` while an insert's outcome is unknown.
create table run_steps (
  run_id integer not null,
  module integer not null,
  job_id text not null,
  name text not null,
  command text not null,
  started_at real not null,
  ended_at real,
  status text not null check (status in ('RUNNING', 'SUCCESS', 'FAILED')),
  log_status text not null check (log_status in ('pending', 'sending', 'sent')),
  primary key (run_id, module)
) strict;
