"""From users' tables to checked arrays and folds."""
