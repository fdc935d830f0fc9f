"""Load this package's Java sources into the server's JVM. Spark's Janino needs no JDK."""

from pathlib import Path
from typing import Any

# For each source file, an existing class of the Java package that it declares.
_SIBLING_CLASSES = {
    "OwnerAuthenticator": "org.apache.hive.service.auth.HiveAuthFactory",
    "ReadOnlyPolicy": "org.apache.hive.service.cli.thrift.ThriftCLIService",
    "ReadOnlyServer": "org.apache.hive.service.cli.thrift.ThriftCLIService",
}


def get_class_name(name: str) -> str:
    """Return the qualified name of the class in `<name>.java`."""
    return f"{_SIBLING_CLASSES[name].rpartition('.')[0]}.{name}"


def define_class(jvm: Any, name: str) -> None:
    """Compile `<name>.java`, and define it in the class loader of the application."""
    compiler = jvm.org.codehaus.janino.SimpleCompiler()
    compiler.setTargetVersion(8)
    compiler.cook(Path(__file__).with_name(f"{name}.java").read_text())
    handles = jvm.java.lang.invoke.MethodHandles
    sibling_class = jvm.java.lang.Class.forName(_SIBLING_CLASSES[name])
    lookup = handles.privateLookupIn(sibling_class, handles.lookup())
    lookup.defineClass(compiler.getBytecodes().get(get_class_name(name)))
