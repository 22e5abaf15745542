"""Plan, Run, Status and the like, as values. Pure Python."""
