"""Real servers and clients under a seeded schedule of faults; see docs/chaos.md."""
