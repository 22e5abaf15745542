"""Time as sets of dates: which dates a cell stands for, and which a time function reads for it."""
