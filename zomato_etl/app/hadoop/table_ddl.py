"""Create the database, its tables and its views."""

from collections.abc import Collection, Iterable

from zomato_etl.app.config.job_config import JobConfig
from zomato_etl.app.config.tables import Table
from zomato_etl.app.hadoop.filesystem import open_file_system
from zomato_etl.app.hadoop.hive_client import HiveSession, StatementError
from zomato_etl.app.hadoop.hql_templates import quote_literal, render_template

# In dependency order: the cuisines view reads the latest view.
VIEW_KINDS = ("latest", "changes", "cuisines")
_STRICT_MANAGED_ERROR = "strict managed table checks"


def build_create_database(config: JobConfig) -> str:
    """Return the statement that creates the database if it does not exist."""
    location = quote_literal(config.tables.database_location)
    return render_template(config, "ddl/create_database", location=location)


def build_create_table(config: JobConfig, table: Table, template_name: str = "") -> str:
    """Return the statement that creates `table`, which is one of `config.tables`."""
    default_template_names = {
        config.tables.raw: "ddl/create_zomato",
        config.tables.countries: "ddl/create_dim_country",
        config.tables.summary: "ddl/create_zomato_summary",
        config.tables.log: "ddl/create_zomato_summary_log",
    }
    return render_template(
        config,
        template_name or default_template_names[table],
        table=table.qualified_name,
        location=quote_literal(table.location),
    )


def create_tables(config: JobConfig, session: HiveSession, tables: Iterable[Table]) -> None:
    """Create `tables`. The country table is external if Hive requires managed ones to be ACID."""
    statements = {table: build_create_table(config, table) for table in tables}
    open_file_system(config).create_directories(
        [table.location for table in statements if table != config.tables.countries]
    )
    try:
        session.run_statements(list(statements.values()))
    except StatementError as error:
        countries = config.tables.countries
        if _STRICT_MANAGED_ERROR not in str(error) or countries not in statements:
            raise
        statements[countries] = build_create_table(
            config, countries, "ddl/create_dim_country_external"
        )
        session.run_statements(list(statements.values()))


def get_view_name(config: JobConfig, kind: str) -> str:
    """Return the unqualified name of the view of `kind`, which is one of `VIEW_KINDS`."""
    return f"{config.settings.raw_table}_{kind}"


def get_qualified_view_name(config: JobConfig, kind: str) -> str:
    """Return the quoted name of the view of `kind`, with its database."""
    return f"`{config.settings.database}`.`{get_view_name(config, kind)}`"


def create_views(config: JobConfig, session: HiveSession, present_names: Collection[str]) -> None:
    """Create or replace the views that are not in `present_names`.

    A view's columns are fixed at its creation, so pass no names after altering the summary.
    """
    session.run_statements(
        [
            render_template(
                config,
                f"ddl/create_zomato_{kind}",
                view=get_qualified_view_name(config, kind),
                table=config.tables.summary.qualified_name,
                latest_view=get_qualified_view_name(config, "latest"),
            )
            for kind in VIEW_KINDS
            if get_view_name(config, kind) not in present_names
        ]
    )


def list_table_names(config: JobConfig, session: HiveSession) -> set[str]:
    """Return the names of the tables and views in the database, which is created if necessary.

    Listing comes first, because a user may lack the privilege to run `create database`.
    """
    statement = f"show tables in `{config.settings.database}`"
    try:
        columns, rows = session.run_query(statement)
    except StatementError:
        open_file_system(config).create_directories([config.tables.database_location])
        columns, rows = session.run_query(statement, [build_create_database(config)])
    index = columns.index("tableName") if "tableName" in columns else 0  # Spark, or else Hive
    return {row[index] for row in rows}


def get_table_location(session: HiveSession, table: Table) -> str:
    """Return the location that the metastore has for `table`."""
    _, rows = session.run_query(f"describe formatted {table.qualified_name}")
    return next(str(row[1]).strip() for row in rows if row[0].strip(" :") == "Location")
