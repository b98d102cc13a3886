"""From a submit description and its files to queued jobs. `clusters.submit` is the way in."""
