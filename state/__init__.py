"""Schemas, reducers, and the pure logic of plans and search trees. No I/O."""
