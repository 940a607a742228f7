"""Real servers on loopback for the tests and the demo: Kestra's engine, its REST API and OGX."""
