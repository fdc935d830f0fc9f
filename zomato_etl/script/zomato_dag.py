"""An Airflow 3 DAG that runs the three modules of the Zomato job, daily at 01:00.

Copy this file to Airflow's DAG directory, and set the Airflow variable `zomato_workspace` to the
directory that `zomato init` created. The workers must be able to run that workspace's wrapper.

With --resume a retry repeats only unfinished work; a first try is not affected. A task's
XCom value is the wrapper's result: its status, filedates, counts and checks.
"""

import json
from datetime import UTC, datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, chain

TASK_IDS_BY_MODULE = {1: "convert_json", 2: "load_hive", 3: "load_summary"}
# The operator runs this in a temporary directory, and keeps the last line of the output.
COMMAND = (
    '"$WORKSPACE/zomato_etl/script/zomato_wrapper.sh" -m "$MODULE" --resume'
    " --json result.json && tr -d '\\n' <result.json"
)

with DAG(
    dag_id="zomato_etl",
    doc_md=__doc__,
    schedule="0 1 * * *",
    start_date=datetime(2019, 6, 9, tzinfo=UTC),
    # A run loads whatever is new, whatever its logical date, and the wrapper allows one at a time.
    catchup=False,
    max_active_runs=1,
    default_args={"retries": 3},
):
    chain(
        *(
            BashOperator(
                task_id=task_id,
                bash_command=COMMAND,
                env={"WORKSPACE": "{{ var.value.zomato_workspace }}", "MODULE": str(module)},
                append_env=True,
                output_processor=json.loads,
            )
            for module, task_id in TASK_IDS_BY_MODULE.items()
        )
    )
