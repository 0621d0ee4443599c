"""Django's Postgres backend, with a pool that outlives a restart of the server, and plain reads."""
