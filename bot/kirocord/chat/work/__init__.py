"""What people do between turns: look at changes, take them back, fork, compare and hand over."""
