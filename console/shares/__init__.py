"""Fair share: groups, users' priorities, limits, negotiation cycles and usage."""
