"""Graph construction from node and edge tables, a single denormalized table, or networkx."""
