"""A project's config and sheets, and what can be checked before its first job."""
