import os
import socket

import psutil
import pytest

from etl_common.errors import PipelineError
from etl_common.spark import session
from etl_common.spark.session import open_spark_session


def list_listening_addresses():
    connections = psutil.Process().net_connections("tcp")
    return {c.laddr for c in connections if c.status == psutil.CONN_LISTEN}


def test_sail_listens_on_loopback_only_while_session_is_open():
    initial_addresses = list_listening_addresses()
    with open_spark_session("sail", "test", {"spark.sql.ansi.enabled": "false"}) as spark:
        [address] = list_listening_addresses() - initial_addresses
        assert address.ip == "127.0.0.1"
        assert spark.sql("select hour(timestamp_seconds(3600))").first()[0] == 1
        assert spark.conf.get("spark.sql.ansi.enabled") == "false"
    assert address not in list_listening_addresses()
    assert "SPARK_CONNECT_MODE_ENABLED" not in os.environ


def test_unreachable_server_error_omits_token(monkeypatch):
    monkeypatch.setattr(session, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*closed_socket.getsockname())
        with (
            pytest.raises(PipelineError) as error,
            open_spark_session(f"sc://{address}/;token=secret", "test"),
        ):
            pass
    assert str(error.value) == f"no Spark Connect server responds at {address}"
