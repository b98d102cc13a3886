"""What runs on the event loop: the sockets of live pages and of agents, and requests while they wait."""
