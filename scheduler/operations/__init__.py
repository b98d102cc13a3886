"""What a person can ask for. Each operation checks who asks, and every interface calls it."""
