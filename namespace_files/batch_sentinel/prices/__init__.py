"""What a request costs in a batch: the price list, the user's own prices, and sums of money."""
