"""What the database integrations have in common."""
