"""The two HiveServer2 listeners of the embedded server: the owner's, and a read-only one."""

from typing import Any

from zomato_etl.app.embedded.java_classes import define_class


def start_owner_listener(spark: Any) -> Any:
    """Start HiveServer2 on a free port, and return its Java `ThriftCLIService`."""
    jvm = spark._jvm
    define_class(jvm, "OwnerAuthenticator")
    server_class = jvm.org.apache.spark.sql.hive.thriftserver.HiveThriftServer2
    server = server_class.startWithSparkSession(spark._jsparkSession, True)
    return next(service for service in server.getServices() if "ThriftBinary" in service.getName())


def start_read_only_listener(spark: Any, owner_listener: Any, password: str, port: int) -> int:
    """Start the listener for BI tools on `port`, or on a free port if it is 0; return the port."""
    from py4j.java_gateway import JavaClass

    package = spark._jvm.org.apache.hive.service.cli.thrift
    if not isinstance(package.ReadOnlyServer, JavaClass):  # defined if an earlier bind failed
        for name in ("ReadOnlyPolicy", "ReadOnlyServer"):
            define_class(spark._jvm, name)
    server = package.ReadOnlyServer(owner_listener, spark._jsparkSession, password, port)
    return int(server.getPort())
