"""A seeded simulation that holds the product's answers, under faults, against a truth that it knows."""
