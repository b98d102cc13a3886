def test_the_reference_page_has_every_call_and_no_dead_link(client, db):
    page, described = client.get("/api/v1/docs").text, client.get("/api/v1/openapi.json").json()
    for operations in described["paths"].values():
        for operation in operations.values():
            assert page.count(f'id="{operation["operationId"]}"') == 1
    for link in page.split('href="#')[1:]:
        assert f'id="{link.partition(chr(34))[0]}"' in page


def test_the_reference_opens_with_how_to_submit(client):
    calls = client.get("/api/v1/docs").text.split('<details class="call" ')[1:]
    assert calls[0].startswith('id="submit"')
