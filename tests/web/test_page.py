from urllib.parse import urlencode

import pytest
from pydantic import SecretStr
from selenium.webdriver import ActionChains, Keys

from tests.query.published import MINUTE
from tests.support.programs import wait_for
from tests.web.browser import open_browser
from tests.web.served import NEWEST, alert_record, served, status_record

PAINTED_PIXELS = """
const canvas = document.querySelector(`#${arguments[0]} canvas`);
const wanted = getComputedStyle(document.body).getPropertyValue(arguments[1]).slice(1);
const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
const [pixels, rgb] = [new DataView(data.buffer), parseInt(wanted, 16)];
let count = 0;
for (let at = 0; at < data.length; at += 4) count += pixels.getUint32(at) >>> 8 === rgb;
return count;
"""


@pytest.fixture(scope="module")
def chromium():
    with open_browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    chromium.get_log("browser")
    yield chromium
    chromium.get("about:blank")


def text(browser, selector):
    return browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)


def wait_for_text(browser, selector, wanted):
    wait_for(lambda: wanted in text(browser, selector), f"{wanted!r} in {selector}", 30)


def test_the_page_opens_on_the_worst_service_with_its_charts_evidence_and_budget(browser, url):
    browser.get(url)
    wait_for_text(browser, "#tiles", "4.5K")
    assert (browser.title, text(browser, "#name")) == ("(1 firing) Tailwatch", "shop")
    assert "Not judged" in text(browser, "#services")
    assert "62%" in text(browser, "#tiles")
    for wanted in ("p99.9 reached 4 s", "version=v2", "96% of slow, 4% of all", "4bf92f3577b34da6"):
        assert wanted in text(browser, "#firing")
    assert "2026-01-05 00:19:00 UTC, for 10m" in text(browser, "#history")
    assert "from 2026-01-05 01:30:00 UTC" in text(browser, "#stale")
    assert browser.get_log("browser") == []
    for chart, colour in (
        *(("latency", colour) for colour in ("--series-0", "--series-2", "--firing")),
        *(("distribution", colour) for colour in ("--series-1", "--firing")),
    ):
        assert browser.execute_script(PAINTED_PIXELS, chart, colour) > 10
    fetched = browser.execute_script(
        "return performance.getEntriesByType('resource').map(entry => entry.name)"
    )
    assert [name for name in fetched if not name.startswith(url)] == []


def test_the_range_the_service_and_the_labels_can_be_changed(browser, url):
    browser.get(url)
    wait_for_text(browser, "#tiles", "4.5K")
    plot = browser.find_element("css selector", "#latency .u-over")
    ActionChains(browser).drag_and_drop_by_offset(plot, 100, 0).perform()
    wait_for(lambda: text(browser, "#span").startswith("2026-01-05 00:4"), "the zoom", 30)
    browser.find_element("link text", "15m").click()
    wait_for_text(browser, "#tiles", "Requests\n750")
    browser.find_element("id", "filter").send_keys("car", Keys.ENTER)
    wait_for_text(browser, "#tiles", "Requests\n300")
    browser.find_element("id", "slice").send_keys("region=eu", Keys.ENTER)
    wait_for_text(browser, "#tiles", "Requests\n150")
    browser.find_element("id", "slice").send_keys("rope", Keys.ENTER)
    wait_for_text(browser, "#notes", "No requests in this range")
    assert browser.get_log("browser") == []


def test_an_alert_appears_without_a_reload_and_its_text_stays_text(browser, published, url):
    name = '<img src=x id="planted"> & #?'
    browser.get(f"{url}/#{urlencode({'service': name})}")
    wait_for_text(browser, "#notes", "No requests")
    evidence = {
        "suspects": [{"label": name, "value": name, "slow_share": 1.0, "all_share": 0.1}],
        "slowest": [{"trace_id": name, "latency_ms": 1.0}],
        "sampled": [],
    }
    published.windows(name, NEWEST - MINUTE, NEWEST, {name: name})
    published.write(published.topics.status, status_record(name, "no_data", labels={name: name}))
    published.write(
        published.topics.alerts,
        alert_record(name, "firing", NEWEST, evidence=evidence, labels={name: name}, runbook="javascript:1"),
    )
    for selector in ("#services", "#name", "#objectives", "#firing"):
        wait_for_text(browser, selector, name)
    assert browser.find_elements("css selector", "#planted, a[href^=javascript]") == []
    assert browser.get_log("browser") == []


def test_the_page_works_with_a_token_and_says_when_the_worker_has_gone(browser, published):
    with served(published.settings.model_copy(update={"http_token": SecretStr("sesame")})) as url:
        browser.get(url.replace("//", "//anyone:sesame@") + "/#service=shop")
        wait_for_text(browser, "#tiles", "4.5K")
    wait_for_text(browser, "#problem", "the worker does not answer")
