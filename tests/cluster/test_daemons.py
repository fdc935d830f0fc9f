from ipaddress import ip_address

import pytest

pytestmark = pytest.mark.cluster


def test_every_listening_socket_is_on_loopback(hadoop, hive):
    sockets = hadoop.daemon.list_listening_addresses() | hive.daemon.list_listening_addresses()

    assert {port for _, port in sockets} >= {*hadoop.ports.values(), hive.port}
    addresses = {ip_address(host.removeprefix("::ffff:")) for host, _ in sockets}
    assert [address for address in addresses if not address.is_loopback] == []
