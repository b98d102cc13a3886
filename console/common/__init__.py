"""What several features use. It imports none of them."""
