from scheduler.notifications import webhooks


def test_the_admin_site_shows_no_webhooks_secret_or_path(site, grid):
    grid.configure("WEBHOOK_ALLOWED_HOSTS = chat.example")
    webhook = webhooks.set_webhook(grid.owner, "https://chat.example/hooks/private-path")
    for path in ("webhook/", f"webhook/{webhook.pk}/change/"):
        page = site.get(path).text
        assert "chat.example" in page
        assert webhook.secret not in page
        assert "private-path" not in page
    assert site.get("webhook/?secret__startswith=whsec_").status_code == 400
