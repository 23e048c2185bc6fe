from benchmarks.serving.processes import eventually


def test_the_printed_address_leads_to_the_dashboard(keyless):
    response = keyless.client.get("/", follow_redirects=True)
    assert (response.status_code, response.url.path) == (200, "/dashboard")


def test_the_reference_draws_and_calls_a_route_with_nothing_from_another_host(browser, keyed):
    def click(selector):
        eventually(lambda: browser.find_elements("css selector", selector))[0].click()

    # The first visit gives the browser the key. A page's own address may not hold one when it fetches.
    browser.get(keyed.url.replace("//", "//any:caller-secret@") + "/docs")
    browser.get(keyed.url + "/docs")
    click("[id*=health_ready] .opblock-summary-control")
    click(".try-out__btn")
    click(".execute")
    [answer] = eventually(lambda: browser.find_elements("css selector", ".live-responses-table"))
    assert keyed.client.get("/health/ready").json()["release"] in answer.text
    fetched = browser.execute_script("return performance.getEntriesByType('resource').map(one => one.name)")
    assert f"{keyed.url}/docs/static/swagger-ui-bundle.js" in fetched
    assert [name for name in fetched if not name.startswith(keyed.url)] == []
