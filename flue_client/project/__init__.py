"""What a repository holds for flue: workflows, triggers, settings and skills."""
