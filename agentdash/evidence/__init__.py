"""What an auditor needs to check the log. Nothing here imports Django or opens the database."""
