"""Address rules as plain functions, and the egress proxy against servers on loopback."""

from ipaddress import ip_address

import pytest

from flue_client import ConfigError
from flue_client.proxies import check_proxies
from flue_client.proxies.network import Network, is_public, line_for

NOT_PUBLIC = """
    127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 169.254.169.254 168.63.129.16
    224.0.0.1 255.255.255.255 ::1 :: fe80::1 fec0::1 fd00:ec2::254 ff02::1 ::ffff:10.0.0.1
    ::10.0.0.1 64:ff9b::a9fe:a9fe 2002:7f00:1::
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_private_addresses_must_be_named(address):
    assert not Network(["public"]).allows_address(ip_address(address), 443)
    assert Network([address]).allows_address(ip_address(address), 443)


@pytest.mark.parametrize("address", ["140.82.112.3", "2606:50c0::1", "64:ff9b::8c52:7003"])
def test_public_addresses(address):
    assert is_public(ip_address(address))


@pytest.mark.parametrize(
    ("line", "host", "port", "allowed"),
    [
        ("python", "files.pythonhosted.org", 443, True),
        ("python", "registry.npmjs.org", 443, False),
        ("python", "pypi.org", 80, True),
        ("python", "pypi.org", 22, False),
        ("node", "registry.npmjs.org", 8443, False),
        ("node", "registry.npmjs.org", 443, True),
        ("rust", "static.crates.io", 443, True),
        ("go", "sum.golang.org", 443, True),
        ("public", "anything.example", 22, True),
        (" Example.COM. ", "example.com", 443, True),
        ("example.com", "www.example.com", 443, False),
        ("example.com", "example.com.evil.example", 443, False),
        ("*.example.com", "a.b.example.com", 443, True),
        ("*.example.com", "badexample.com", 443, False),
        ("example.com:8443", "example.com", 443, False),
        ("10.0.0.0/8", "10.1.2.3", 80, True),
        ("10.0.0.0/8", "intranet.example", 80, False),
        ("[fd00::1]:80", "fd00::1", 81, False),
    ],
)
def test_hosts(line, host, port, allowed):
    assert Network([line]).allows_host(host, port) is allowed
    assert Network([line_for(host, port)]).allows_host(host, port)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pyton", "did you mean 'python'"),
        ("https://example.com", "write it like example.com"),
        ("*", "write it like example.com"),
        ("", "write it like example.com"),
        ("example.com:0", "from 1 to 65535"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(ConfigError, match=message):
        check_proxies(None, [line])


CURL = "curl -sS --noproxy ''"


@pytest.mark.parametrize("network", [[], ["python"], ["public"]])
async def test_a_refusal_names_the_line_that_would_allow_it(service, proxied, network):
    line = service.url.removeprefix("http://")
    async with proxied(network=network) as run:
        assert f'network: ["{line}"]' in await run.ok(f"{CURL} {service.url}")
        assert "403" in await run.fails(f"{CURL} --proxytunnel {service.url}")
        await run.fails(f"curl -sS --noproxy '*' {service.url}")
    assert service.requests == []
    assert [line in event.remedy for event in run.refused] == [True, True]


async def test_a_name_does_not_lead_to_a_private_address(service, proxied):
    async with proxied(network=["public"]) as run:
        url = service.url.replace("127.0.0.1", "localhost")
        assert "is not public" in await run.ok(f"{CURL} {url}")
    assert service.requests == []


async def test_a_named_address_is_reached_at_its_port_only(service, elsewhere, proxied):
    async with proxied(network=[service.url.removeprefix("http://")]) as run:
        assert await run.ok(f"{CURL} '{service.url}/a?b=c' -d body") == '{"served": 1}'
        assert await run.ok(f"{CURL} --proxytunnel {service.url}") == '{"served": 2}'
        assert "flue refused" in await run.ok(f"{CURL} {service.url} {elsewhere.url}")
    first = service.requests[0]
    assert (first.path, first.query, first.body) == ("/a", {"b": "c"}, b"body")
    assert elsewhere.requests == []
