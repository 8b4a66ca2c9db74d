"""Model servers. Wire formats stay in here."""
