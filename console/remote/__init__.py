"""The console's part in attached pools and grid jobs: their admin pages, REST routes, forms and tags."""
