"""What happened: the event table and the log line. Knows no HTTP."""
