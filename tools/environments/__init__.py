"""The ready environments, a folder and a database, and the log that undoes their writes."""
