"""Keys, projects, limits, budgets and the ledger."""
