"""From marker counts to proportions and verdicts."""
