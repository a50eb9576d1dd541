"""The environment's proxy, chosen as httpx chooses it. Nothing here connects."""

import httpx
import pytest

from workers.providers.http.proxies import proxy_for

PROXY = "http://proxy.invalid:3128"
HOSTS = ["attic.test", "a.attic.test", "myattic.test", "192.0.2.1", "192.0.2.10", "[2001:db8::1]", "[2001:db8::1:80]"]
URLS = [httpx.URL(f"{scheme}://{host}{port}") for scheme in ("http", "https") for host in HOSTS for port in ("", ":81")]
NO_PROXY = """
    * x,* attic.test ATTIC.test .attic.test *.attic.test *attic.test attic.test. attic.test:81 attic.test:443 test
    http://attic.test https://attic.test:81 https://attic.test:443 all://*.attic.test http://*attic.test http://
    192.0.2.1 192.0.2.1:81 192.0.2.0/24 192.0.2.1/32 2.1 2001:db8::1 2001:DB8::1 http://[2001:db8::1]:81 localhost ,,
""".split()  # noqa: SIM905 - a word an entry


@pytest.mark.parametrize("no_proxy", [*NO_PROXY, "", " x , attic.test ", "x attic.test"])
@pytest.mark.parametrize("variables", [["ALL_PROXY"], ["http_proxy", "HTTPS_PROXY"], ["HTTPS_PROXY"]], ids=" ".join)
def test_no_proxy_is_read_as_httpx_reads_it(no_proxy, variables, monkeypatch):
    for variable in variables:
        monkeypatch.setenv(variable, PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    client = httpx.Client(verify=False)

    proxied = [url for url in URLS if client._transport_for_url(url) is not client._transport]
    assert [url for url in URLS if proxy_for(url) == PROXY] == proxied


def test_an_entry_that_httpx_cannot_read_spoils_no_other(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", "fe80::/10,a:b,[2001:db8::1],attic.test")
    assert [proxy_for(httpx.URL(f"http://{host}")) for host in ("attic.test", "[2001:db8::1]", "other")] == [
        None,
        None,
        PROXY,
    ]
