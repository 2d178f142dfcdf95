"""Who may do what: the gate, approvals and budgets."""
