"""`zomato warehouse`: keep the embedded server running between runs."""

import shlex

from etl_common.errors import UsageError
from zomato_etl.app.commands.sql import insert_pending_log_rows
from zomato_etl.app.context import JobContext
from zomato_etl.app.embedded import controller
from zomato_etl.app.hadoop.pyspark_install import get_spark_home


def start_warehouse(context: JobContext) -> str:
    """Start the server, leave it running, and return the connection instructions."""
    if not context.settings.embedded:
        raise UsageError("hive_url is set, so this workspace has no embedded warehouse")
    with context.backend.keep_running():
        insert_pending_log_rows(context)
        port = controller.open_read_only_listener(context.config)
        controller.set_keep_alive(context.config, True)
    database = context.settings.database if context.history.has_steps() else ""
    url, user = f"jdbc:hive2://127.0.0.1:{port}/{database}", context.config.user
    password_path = controller.get_server_path(context.config, controller.READ_ONLY_PASSWORD_FILE)
    beeline = [get_spark_home() / "bin" / "beeline", "-u", url, "-n", user, "-w", password_path]
    return (
        "The warehouse is running; stop it with `zomato warehouse stop`.\n"
        f"  JDBC URL  {url}\n"
        f"  User      {user}\n"
        f"  Password  in {password_path}\n"
        f"  Beeline   {shlex.join(map(str, beeline))}\n"
        "In a BI tool, choose the Spark SQL or Hive connector, with user name and password.\n"
        "This connection can only read tables; `zomato sql` runs any statement."
    )


def stop_warehouse(context: JobContext) -> str:
    """Let the server exit when it has no clients, and return its state as a message."""
    if not controller.is_running(context.config):
        return "The warehouse is not running."
    controller.set_keep_alive(context.config, False)
    controller.wait_until_stopped(context.config)
    if controller.is_running(context.config):
        return "A run or a query is using the warehouse; it will stop when that ends."
    return "The warehouse has stopped."
