"""What the recommender does for the shop: lists served, what they led to, and daily sums of the log."""
