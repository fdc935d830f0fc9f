"""An MIT Kerberos KDC on loopback, and HDFS and HiveServer2 that require its tickets."""

import os
import secrets
import shutil
import subprocess

from tests.cluster.daemon import Daemon, find_free_ports
from tests.cluster.hadoop import Hadoop
from tests.cluster.hive import Hive
from tests.support import skip_or_fail

REALM = "ZOMATO.TEST"
SERVICE_PRINCIPALS = {name: f"{name}/localhost@{REALM}" for name in ("hdfs", "hive", "HTTP")}
USER_PRINCIPAL = f"etl@{REALM}"
KRB5_CONF = """\
[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1

[realms]
{realm} = {{
  kdc = 127.0.0.1:{port}
  kdc_listen = 127.0.0.1:{port}
  kdc_tcp_listen = 127.0.0.1:{port}
  database_name = {directory}/principals
  key_stash_file = {directory}/stash
}}

[logging]
kdc = STDERR
"""


def find_kerberos_program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or skip_or_fail(f"no {name}: install krb5-kdc, krb5-admin-server and krb5-user")


class Kdc:
    """A realm with one keytab for the services and one for the user `etl`."""

    def __init__(self, directory):
        self.directory = directory
        self.port = find_free_ports("kdc")["kdc"]
        self.service_keytab = directory / "services.keytab"
        self.user_keytab = directory / "etl.keytab"
        config_path = directory / "krb5.conf"
        config_path.write_text(KRB5_CONF.format(realm=REALM, port=self.port, directory=directory))
        # These replace /etc/krb5.conf, so that no client contacts another KDC.
        self.client_environment = {
            "KRB5_CONFIG": str(config_path),
            "JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={config_path}",
        }
        self.server_environment = {
            **self.client_environment,
            "KRB5_KDC_PROFILE": str(config_path),
            "KRB5CCNAME": f"FILE:{directory}/no_tickets",
        }

    def start(self):
        master_password = secrets.token_hex()
        self.run_program("kdb5_util", "create", "-s", input=f"{master_password}\n" * 2)
        keytabs = dict.fromkeys(SERVICE_PRINCIPALS.values(), self.service_keytab)
        for principal, keytab in {**keytabs, USER_PRINCIPAL: self.user_keytab}.items():
            self.run_program("kadmin.local", "addprinc", "-randkey", principal)
            self.run_program("kadmin.local", "ktadd", "-k", keytab, principal)
        command = [find_kerberos_program("krb5kdc"), "-n"]
        self.daemon = Daemon(command, self.directory, self.server_environment)
        self.daemon.wait_until(self.daemon.list_listening_addresses)
        return self.daemon

    def run_program(self, name, *arguments, **options):
        subprocess.run(
            [find_kerberos_program(name), *arguments],
            env=self.server_environment,
            stdout=subprocess.DEVNULL,
            text=True,
            check=True,
            **options,
        )

    def log_in(self, principal, keytab):
        """Get a ticket, and return the environment of a client that uses it."""
        cache = f"FILE:{self.directory}/{principal.split('/')[0]}.cache"
        self.run_program("kinit", "-c", cache, "-kt", keytab, principal)
        return {**self.client_environment, "KRB5CCNAME": cache}


class SecureHdfs(Hadoop):
    """A NameNode and a DataNode with Kerberos and block tokens. `hive` is a superuser."""

    services = ("hdfs",)

    def __init__(self, directory, kdc):
        self.kdc = kdc
        super().__init__(directory)
        self.server_environment = kdc.server_environment
        self.client_environment = kdc.log_in(SERVICE_PRINCIPALS["hdfs"], kdc.service_keytab)

    def build_core_site(self):
        return {
            **super().build_core_site(),
            "hadoop.security.authentication": "kerberos",
            "hadoop.user.group.static.mapping.overrides": "hive=supergroup;etl=etl;hdfs=",
        }

    def build_hdfs_site(self):
        principal, keytab = SERVICE_PRINCIPALS["hdfs"], self.kdc.service_keytab
        return {
            **super().build_hdfs_site(),
            "dfs.namenode.kerberos.principal": principal,
            "dfs.namenode.keytab.file": keytab,
            "dfs.datanode.kerberos.principal": principal,
            "dfs.datanode.keytab.file": keytab,
            "dfs.web.authentication.kerberos.principal": SERVICE_PRINCIPALS["HTTP"],
            "dfs.web.authentication.kerberos.keytab": keytab,
            "dfs.block.access.token.enable": "true",
            # Otherwise a secured DataNode requires privileged ports or TLS certificates.
            "ignore.secure.ports.for.testing": "true",
        }

    def build_yarn_site(self):
        """Spark reads the ResourceManager's principal as the renewer of HDFS tokens."""
        return {"yarn.resourcemanager.principal": SERVICE_PRINCIPALS["hdfs"]}


class SecureHive(Hive):
    """HiveServer2 with Kerberos, which also rejects managed tables that are not transactional."""

    def __init__(self, directory, hadoop):
        super().__init__(directory, hadoop)
        principal = SERVICE_PRINCIPALS["hive"]
        self.url = f"jdbc:hive2://localhost:{self.port}/default;principal={principal}"

    def build_hive_site(self):
        return {
            **super().build_hive_site(),
            "hive.server2.authentication": "KERBEROS",
            "hive.server2.authentication.kerberos.principal": SERVICE_PRINCIPALS["hive"],
            "hive.server2.authentication.kerberos.keytab": self.hadoop.kdc.service_keytab,
            # With Kerberos a shuffle requires Hadoop's native library, so jobs must be map-only.
            "hive.stats.column.autogather": "false",
            "hive.strict.managed.tables": "true",
            # Hive 4's transformer would make such a table external; Hive 3 has none.
            "hive.metastore.metadata.transformer.class": " ",
            "metastore.metadata.transformer.class": " ",
        }
