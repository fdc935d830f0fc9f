"""A Spark installation that is configured for the test YARN."""

import shlex

from tests.cluster.daemon import FAST_START_JVM_OPTIONS, write_script


class Spark:
    """The pyspark and any JDK of `environment`, with a `spark-submit` and its settings."""

    def __init__(self, environment, directory, hadoop):
        (self.home,) = {
            path.resolve() for path in environment.glob("lib/python*/site-packages/pyspark")
        }
        self.python = environment / "bin" / "python"
        self.conf_dir = directory / "conf"
        self.submit = directory / "spark-submit"
        self.env = {"SPARK_CONF_DIR": str(self.conf_dir), "HADOOP_CONF_DIR": str(hadoop.conf_dir)}
        self.conf_dir.mkdir()
        jvm = " ".join(FAST_START_JVM_OPTIONS)
        libraries = sorted(self.home.glob("python/lib/*.zip"))
        defaults = {
            "spark.yarn.jars": f"local:{self.home}/jars/*",
            "spark.driver.host": "localhost",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": "768m",
            "spark.driver.defaultJavaOptions": jvm,
            "spark.executor.instances": 2,
            "spark.executor.memory": "640m",
            "spark.executor.defaultJavaOptions": jvm,
            "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
            "spark.yarn.am.memory": "256m",
            "spark.yarn.am.extraJavaOptions": jvm,
            "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
            "spark.yarn.report.interval": "200ms",
            "spark.yarn.scheduler.heartbeat.interval-ms": "500ms",
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "120s",
        }
        java_home = environment / "lib" / "jvm"
        java_variables = [f"JAVA_HOME={java_home}"] if java_home.is_dir() else []
        if java_variables:
            defaults["spark.executorEnv.JAVA_HOME"] = java_home
            defaults["spark.yarn.appMasterEnv.JAVA_HOME"] = java_home
        (self.conf_dir / "spark-defaults.conf").write_text(
            "".join(f"{name} {value}\n" for name, value in defaults.items())
        )
        archives = shlex.quote(",".join(f"local:{library}" for library in libraries))
        (self.conf_dir / "spark-env.sh").write_text(
            f"export SPARK_LOCAL_IP=127.0.0.1\nexport PYSPARK_ARCHIVES_PATH={archives}\n"
        )
        # By default the launcher follows SPARK_HOME and the PATH to another Spark or Python.
        command = [f"SPARK_HOME={self.home}", *java_variables, self.home / "bin" / "spark-submit"]
        python = f"export PYSPARK_PYTHON=${{PYSPARK_PYTHON:-{shlex.quote(str(self.python))}}}"
        write_script(self.submit, ["env", *command], prelude=python)
