"""Who may call what: the allowlist and the decision. Knows no HTTP."""
