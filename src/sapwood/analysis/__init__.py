"""Numbers about models: errors, comparisons and explanations."""
