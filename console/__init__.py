"""The Django project and every way in: pages, REST, sockets, the admin site and the commands."""
