"""The agent's end of streams: their WebSocket, and a handler for each kind."""
