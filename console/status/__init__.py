"""The server's own health: probes, metrics, the Status page and `caraway doctor`."""
