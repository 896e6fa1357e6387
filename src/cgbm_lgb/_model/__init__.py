"""The fitted model, which never changes: it predicts, explains, saves and exports itself."""
