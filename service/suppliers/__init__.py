"""What each supplier gets from live traffic: the counts, their standing against the floors, and slips."""
