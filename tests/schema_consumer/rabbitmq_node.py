"""A RabbitMQ node with TLS, extra users and virtual hosts, which a test can restart."""

import json
import os
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from etl_common.sandbox import rabbitmq, run_service
from tests.support import find_free_port

PASSWORD = "guest"


class RabbitMqNode(ExitStack):
    """The user `reader` cannot publish. The virtual host `quorum` declares quorum queues."""

    def __init__(self, directory):
        super().__init__()
        self.directory, self.port, self.tls_port = directory, find_free_port(), find_free_port()
        self.url = f"amqp://guest:{PASSWORD}@127.0.0.1:{self.port}"
        self.certificate_path, key_path = directory / "certificate.pem", directory / "key.pem"
        _write_self_signed_certificate(self.certificate_path, key_path)
        _write_definitions(definitions_path := directory / "definitions.json")
        (directory / "conf.d").mkdir()
        (directory / "conf.d" / "test.conf").write_text(
            f"listeners.ssl.1 = 127.0.0.1:{self.tls_port}\n"
            f"ssl_options.certfile = {self.certificate_path}\n"
            f"ssl_options.keyfile = {key_path}\n"
            "ssl_options.verify = verify_none\n"
            f"load_definitions = {definitions_path}\n"
        )

    def start(self):
        self.enter_context(run_service("rabbitmq", self.directory, self.port))

    def restart(self, *, kill=False):
        if kill:
            self._find_erlang_process().kill()
        self.close()
        self.start()

    def run_rabbitmqctl(self, *arguments):
        environment = self._find_erlang_process().environ()
        names = ("PATH", "HOME", "LANG", "ERL_EPMD_ADDRESS", "ERL_EPMD_PORT", "RABBITMQ_NODENAME")
        loopback = {"RABBITMQ_CTL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}"}
        subprocess.run(
            [rabbitmq.install_server().with_name("rabbitmqctl"), "--quiet", *arguments],
            env={name: environment[name] for name in names} | loopback,
            check=True,
            timeout=300,
        )

    def _find_erlang_process(self):
        [process] = [
            process
            for process in psutil.Process(os.getpid()).children(recursive=True)
            if process.name() == "beam.smp" and process.environ()["HOME"] == str(self.directory)
        ]
        return process


def _write_definitions(path):
    permissions = [("guest", "/", ".*"), ("guest", "quorum", ".*"), ("reader", "/", "^$")]
    definitions = {
        "users": [{"name": name, "password": PASSWORD, "tags": []} for name in ("guest", "reader")],
        "vhosts": [{"name": "/"}, {"name": "quorum", "metadata": {"default_queue_type": "quorum"}}],
        "permissions": [
            {"user": user, "vhost": vhost, "configure": ".*", "read": ".*", "write": write}
            for user, vhost, write in permissions
        ],
    }
    path.write_text(json.dumps(definitions))


def _write_self_signed_certificate(certificate_path, key_path):
    key = rsa.generate_private_key(65537, 2048)
    name, now = x509.Name.from_rfc4514_string("CN=localhost"), datetime.now(UTC)
    validity = now - timedelta(1), now + timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *validity)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    pem = serialization.Encoding.PEM
    certificate_path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    key_format = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    key_path.write_bytes(key.private_bytes(pem, *key_format))
