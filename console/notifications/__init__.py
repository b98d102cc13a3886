"""Users' webhooks, and the notifications sent to them."""
