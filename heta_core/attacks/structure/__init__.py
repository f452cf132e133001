"""Structure attacks, which add and remove edges."""
