"""From marker counts to proportions, verdicts and statistics."""
