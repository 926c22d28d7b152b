"""What the dynamic loader will do: search, scopes and bindings."""
