"""The Fair share pages."""
